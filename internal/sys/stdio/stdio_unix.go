//go:build linux || darwin

package stdio

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Reserve opens /dev/null on whichever of the three are closed. Moving a file after
// opening it would not do, since another thread may write in between. The error is
// the bare errno.
func Reserve() error {
	for fd := range uintptr(unix.Stderr + 1) {
		for isClosed(fd) {
			null, err := unix.Open(os.DevNull, unix.O_RDWR, 0)
			if err != nil && !errors.Is(err, unix.EINTR) {
				return err
			}
			if null > unix.Stderr { // another thread was first
				_ = unix.Close(null)
				break
			}
		}
	}
	return nil
}

func isClosed(fd uintptr) bool {
	_, err := unix.FcntlInt(fd, unix.F_GETFD, 0)
	return errors.Is(err, unix.EBADF)
}
