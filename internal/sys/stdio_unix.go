//go:build linux || darwin

package sys

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// ReserveStdio opens /dev/null on whichever of descriptors 0, 1 and 2 are closed,
// as daemons leave them. Call it before anything that makes a descriptor: a file
// of ours with one of those numbers would receive the program's output. Moving the
// file afterwards would not do, since another thread may write in between.
func ReserveStdio() error {
	for fd := range uintptr(unix.Stderr + 1) {
		if _, err := unix.FcntlInt(fd, unix.F_GETFD, 0); !errors.Is(err, unix.EBADF) {
			continue
		}
		var null int
		err := Uninterrupted(func() (err error) {
			null, err = unix.Open(os.DevNull, unix.O_RDWR, 0)
			return err
		})
		if err != nil {
			return Failed(err, "descriptor %d is closed, and %s cannot take its place: keep descriptors 0, 1 and 2 open", fd, os.DevNull)
		}
		if null > unix.Stderr { // another thread was first
			_ = unix.Close(null)
		}
	}
	return nil
}
