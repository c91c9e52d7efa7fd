package sys

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys/libc"
)

// Discard returns private pages to the system and leaves them mapped. The error
// matches EINVAL if they are locked or huge, and Linux is older than 5.18.
func Discard(mem []byte) error {
	libc.Invalidate(mem)
	err := unix.Madvise(mem, unix.MADV_DONTNEED)
	if errors.Is(err, unix.EINVAL) {
		// As under mlockall. The pages are locked again when they are next touched.
		err = unix.Madvise(mem, unix.MADV_DONTNEED_LOCKED)
	}
	if err != nil {
		return Failed(err, "madvise(MADV_DONTNEED) of %s", quantity.Bytes(len(mem)))
	}
	return nil
}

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

// Replace moves the mapping with over the mapping mem, in one step: faults wait
// for mremap, so no thread finds mem unmapped. Both have the same length, and with
// is a single mapping.
func Replace(mem, with []byte) error {
	length := uintptr(len(mem))
	_, _, errno := unix.Syscall6(unix.SYS_MREMAP, raw.Addr(with), length, length,
		unix.MREMAP_MAYMOVE|unix.MREMAP_FIXED, raw.Addr(mem), 0)
	if errno != 0 {
		return Failed(errno, "mremap of %s", quantity.Bytes(len(mem)))
	}
	libc.Invalidate(mem)
	libc.Invalidate(with)
	return nil
}

// MapAgain maps shared pages a second time, as mremap does for an old length of 0.
func MapAgain(mem []byte) ([]byte, error) {
	p, err := unix.MremapPtr(unsafe.Pointer(unsafe.SliceData(mem)), 0, nil, uintptr(len(mem)), unix.MREMAP_MAYMOVE)
	if err != nil {
		return nil, Failed(err, "mapping %s a second time", quantity.Bytes(len(mem)))
	}
	return unsafe.Slice((*byte)(p), len(mem)), nil
}

// AvoidHugePages keeps the kernel from making huge pages in mem. Those that it has stay.
func AvoidHugePages(mem []byte) {
	_ = unix.Madvise(mem, unix.MADV_NOHUGEPAGE) // fails on a kernel that has none, and at vm.max_map_count
}

// OmitFromCore keeps shared memory out of core dumps. The kernel leaves it out only while it
// is a file with a name, and to dump any other it fills every hole.
func OmitFromCore(mem []byte) {
	_ = unix.Madvise(mem, unix.MADV_DONTDUMP) // which only saves room
}

// MapReadOnly maps the start of a file that is only to be looked at.
func MapReadOnly(fd, size int) ([]byte, error) {
	p, err := unix.MmapPtr(fd, 0, nil, uintptr(size), unix.PROT_READ, unix.MAP_SHARED|unix.MAP_NORESERVE)
	if err != nil {
		return nil, mapFailed(err, size, PageSize, unix.MAP_SHARED)
	}
	mem := unsafe.Slice((*byte)(p), size)
	OmitFromCore(mem)
	return mem, nil
}
