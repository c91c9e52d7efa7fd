package sys

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/quantity"
)

// Discard returns private pages to the system and leaves them mapped. On macOS
// madvise only lowers their priority, so fresh pages are mapped over them.
func Discard(mem []byte) error {
	at := unsafe.Pointer(unsafe.SliceData(mem))
	if _, err := unix.MmapPtr(-1, 0, at, uintptr(len(mem)), readWrite, anonymous|unix.MAP_FIXED); err != nil {
		return Failed(err, "mmap over %s", quantity.Bytes(len(mem)))
	}
	return nil
}

func avoidHugePages([]byte) {}
