package sys

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/quantity"
)

// DiscardShared punches a hole in the file that mem maps, and needs no descriptor. The
// error matches errors.ErrUnsupported if the file cannot have holes.
func DiscardShared(mem []byte) error {
	err := unix.Madvise(mem, unix.MADV_REMOVE)
	if errors.Is(err, unix.EINVAL) && Unlock(mem) == nil { // as under mlockall
		err = unix.Madvise(mem, unix.MADV_REMOVE)
	}
	if err != nil {
		return Failed(err, "madvise(MADV_REMOVE) of %s", quantity.Bytes(len(mem)))
	}
	return nil
}
