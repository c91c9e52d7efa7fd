//go:build linux || darwin

package sys

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/raw"
)

// Mappable returns why this system cannot map memory, or nil.
func Mappable() error { return nil }

const (
	readWrite = unix.PROT_READ | unix.PROT_WRITE
	anonymous = unix.MAP_PRIVATE | unix.MAP_ANON
)

// MapPrivate maps size bytes of zeros at a multiple of align.
func MapPrivate(size, align int) ([]byte, error) { return Map(-1, 0, size, align, anonymous) }

// MapSparse maps zeros of which few will be touched, so that the kernel does
// not count them against its overcommit limit or back them with huge pages.
func MapSparse(size int) ([]byte, error) {
	mem, err := Map(-1, 0, size, PageSize, anonymous|unix.MAP_NORESERVE)
	if err == nil {
		avoidHugePages(mem)
	}
	return mem, err
}

// MapShared maps part of a file at a multiple of align. It reserves no huge
// pages: backing the file does that, with a better error.
func MapShared(fd int, offset int64, size, align int) ([]byte, error) {
	return Map(fd, offset, size, align, unix.MAP_SHARED|unix.MAP_NORESERVE)
}

// Map is a writable mmap at a multiple of align.
func Map(fd int, offset int64, size, align, flags int) ([]byte, error) {
	length := uintptr(RoundUp(size, PageSize))
	var at unsafe.Pointer
	if align > PageSize {
		var err error
		if at, err = reserve(length, uintptr(align)); err != nil {
			return nil, Failed(err, "reserving %s of address space (see ulimit -v)", quantity.Bytes(size))
		}
		flags |= unix.MAP_FIXED
	}
	p, err := unix.MmapPtr(fd, offset, at, length, readWrite, flags)
	if err != nil {
		if at != nil {
			_ = unix.MunmapPtr(at, length) // the first error is the one to report
		}
		return nil, Failed(err, "mmap of %s", quantity.Bytes(size))
	}
	return unsafe.Slice((*byte)(p), size), nil
}

// reserve sets aside aligned address space, by taking more and cutting the ends off.
func reserve(length, align uintptr) (unsafe.Pointer, error) {
	p, err := unix.MmapPtr(-1, 0, nil, length+align, unix.PROT_NONE, anonymous|unix.MAP_NORESERVE)
	if err != nil {
		return nil, err
	}
	lead := -uintptr(p) & (align - 1)
	if lead > 0 {
		err = unix.MunmapPtr(p, lead)
	}
	if err != nil {
		_ = unix.MunmapPtr(p, length+align)
		return nil, err
	}
	p = unsafe.Add(p, lead)
	if err := unix.MunmapPtr(unsafe.Add(p, length), align-lead); err != nil {
		_ = unix.MunmapPtr(p, length+align-lead)
		return nil, err
	}
	return p, nil
}

// Unmap removes a mapping.
func Unmap(mem []byte) error {
	if err := unix.MunmapPtr(unsafe.Pointer(unsafe.SliceData(mem)), uintptr(len(mem))); err != nil {
		return Failed(err, "munmap of %s at %#x", quantity.Bytes(len(mem)), raw.Addr(mem))
	}
	return nil
}

// Lock is mlock. The error is the bare errno.
func Lock(mem []byte) error { return unix.Mlock(mem) }

// Unlock is munlock. The error is the bare errno.
func Unlock(mem []byte) error { return unix.Munlock(mem) }

// MemlockLimit describes RLIMIT_MEMLOCK.
func MemlockLimit() string {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit); err != nil {
		return "unknown"
	}
	if limit.Cur == unix.RLIM_INFINITY {
		return "unlimited"
	}
	return quantity.Bytes(limit.Cur)
}
