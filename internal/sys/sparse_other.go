//go:build !linux

package sys

import "errors"

// SetAccessible is only for shared pools, which need Linux.
func SetAccessible([]byte, bool) error { return errors.ErrUnsupported }
