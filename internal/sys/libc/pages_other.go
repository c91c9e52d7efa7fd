//go:build !linux || !cgo

package libc

// Invalidate has no registration cache to tell.
func Invalidate([]byte) {}
