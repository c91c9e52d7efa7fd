// Package sys holds the system calls that more than one package needs.
package sys

import (
	"errors"
	"os"
	"syscall"

	"github.com/mcapool/mcapool/internal/sys/stdio"
)

// PageSize is the size of an ordinary page.
var PageSize = os.Getpagesize()

// RoundUp returns the least multiple of to, a power of two, that is at least n.
func RoundUp[N ~int | ~uintptr](n, to N) N { return (n + to - 1) &^ (to - 1) }

// Uninterrupted repeats call while it fails with EINTR. The Go runtime sends its
// threads signals, and SA_RESTART does not cover tmpfs, FUSE or a network's files.
func Uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

// ReserveStdio opens /dev/null on whichever of descriptors 0, 1 and 2 are closed,
// as daemons leave them. Call it before anything that makes a descriptor.
func ReserveStdio() error {
	if err := stdio.Reserve(); err != nil {
		return Failed(err, "descriptor 0, 1 or 2 is closed, and %s cannot take its place: keep all three open", os.DevNull)
	}
	return nil
}
