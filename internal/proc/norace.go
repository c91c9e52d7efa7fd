//go:build !race

package proc

import "unsafe"

// Acquired does nothing without the race detector.
func Acquired(unsafe.Pointer) {}

// Releasing does nothing without the race detector.
func Releasing(unsafe.Pointer) {}
