package sys

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/raw"
)

// MapSparseFile is MapShared for a file that is mostly holes. Neither mlockall(MCL_FUTURE)
// nor a core dump then fills them, as both would on tmpfs.
func MapSparseFile(fd int, offset int64, size, pageSize int) (mem []byte, err error) {
	if pageSize > PageSize || !futureLocked() {
		mem, err = MapShared(fd, offset, size, pageSize)
	} else {
		mem, err = mapLockedOnFault(fd, offset, size)
	}
	if err == nil {
		OmitFromCore(mem)
	}
	return mem, err
}

// mapLockedOnFault relies on the kernel's not populating pages that cannot be accessed.
func mapLockedOnFault(fd int, offset int64, size int) ([]byte, error) {
	const onFault = 1 // MLOCK_ONFAULT
	p, err := unix.MmapPtr(fd, offset, nil, uintptr(size), unix.PROT_NONE, unix.MAP_SHARED|unix.MAP_NORESERVE)
	if err != nil {
		return nil, mapFailed(err, size, PageSize, unix.MAP_SHARED)
	}
	mem := unsafe.Slice((*byte)(p), size)
	_, _, _ = unix.Syscall(unix.SYS_MLOCK2, uintptr(p), uintptr(size), onFault) // it sets the flag, even if it reports that it locked no page
	if err := SetAccessible(mem, true); err != nil {
		return nil, errors.Join(Failed(err, "mprotect of %s", quantity.Bytes(size)), Unmap(mem))
	}
	return mem, nil
}

// SetAccessible makes whole pages writable, or neither readable nor writable. It may be
// called with the P locked, and its error is a bare errno.
func SetAccessible(mem []byte, accessible bool) error {
	protection := uintptr(unix.PROT_NONE)
	if accessible {
		protection = readWrite
	}
	if _, _, errno := unix.RawSyscall(unix.SYS_MPROTECT, raw.Addr(mem), uintptr(len(mem)), protection); errno != 0 {
		return errno
	}
	return nil
}
