//go:build !linux

package adapt

import "io"

func writePartialBlock(w io.Writer, p []byte) (int, error) { return w.Write(p) }
