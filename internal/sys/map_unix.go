//go:build linux || darwin

package sys

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys/libc"
	"github.com/mcapool/mcapool/internal/topology"
	"github.com/mcapool/mcapool/mpool"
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
		AvoidHugePages(mem)
	}
	return mem, err
}

// MapShared maps part of a file at a multiple of align. It reserves no huge
// pages: backing the file does that, with a better error.
func MapShared(fd int, offset int64, size, align int) ([]byte, error) {
	return Map(fd, offset, size, align, unix.MAP_SHARED|unix.MAP_NORESERVE)
}

// Map is a writable mmap at a multiple of align. Huge pages can be unmapped only
// whole, so for them size and align are multiples of their size.
func Map(fd int, offset int64, size, align, flags int) ([]byte, error) {
	if err := admitMapping(fd, size, flags); err != nil {
		return nil, err
	}
	length := uintptr(RoundUp(size, PageSize))
	var p unsafe.Pointer
	var err error
	switch {
	case align <= PageSize:
		p, err = unix.MmapPtr(fd, offset, nil, length, readWrite, flags)
	case flags&unix.MAP_ANON != 0:
		p, err = mapAndCut(length, uintptr(align), readWrite, flags)
	default:
		p, err = mapFileAligned(fd, offset, length, uintptr(align), flags)
	}
	if err != nil {
		return nil, mapFailed(err, size, align, flags)
	}
	return unsafe.Slice((*byte)(p), size), nil
}

func mapFailed(err error, size, align, flags int) error {
	switch {
	case errors.Is(err, unix.EAGAIN):
		return fmt.Errorf("%w: mmap of %s: %w: under mlockall it counts against the memlock limit, which is %s: raise that with ulimit -l",
			mpool.ErrNoMemory, quantity.Bytes(size), err, MemlockLimit())
	case errors.Is(err, unix.ENOMEM):
		return fmt.Errorf("%w: %s", Failed(err, "mmap of %s", quantity.Bytes(size)), mappingRemedy(size+align, flags&unix.MAP_SHARED != 0))
	}
	return Failed(err, "mmap of %s", quantity.Bytes(size))
}

// mappingRemedy tells apart the limits for which mmap gives ENOMEM. Shared memory is not data.
func mappingRemedy(size int, shared bool) string {
	if limit, exceeded := exceeds(unix.RLIMIT_AS, "\nVmSize:", size); exceeded {
		return "raise ulimit -v from " + limit
	}
	if limit, exceeded := exceeds(unix.RLIMIT_DATA, "\nVmData:", size); exceeded && !shared {
		return "raise ulimit -d from " + limit
	}
	// A page that cannot be touched counts only as a mapping.
	p, err := unix.MmapPtr(-1, 0, nil, uintptr(PageSize), unix.PROT_NONE, anonymous)
	if err != nil {
		return "the process has too many mappings: raise sysctl vm.max_map_count"
	}
	_ = unmap(p, uintptr(PageSize)) // a whole mapping of our own
	return "the kernel will not promise so much: ask for less, add swap, or see sysctl vm.overcommit_memory"
}

// exceeds reports whether size more bytes take a field of /proc/self/status past its
// limit. Where the field cannot be read, any limit is taken to be the cause.
func exceeds(resource int, field string, size int) (limit string, exceeded bool) {
	var l unix.Rlimit
	if unix.Getrlimit(resource, &l) != nil || l.Cur == unix.RLIM_INFINITY {
		return "", false
	}
	kib := topology.Field("/proc/self/status", field, -1)
	return quantity.Bytes(l.Cur), kib < 0 || uint64(kib)<<10+uint64(size) > l.Cur
}

// mapFileAligned has any refusal happen without MAP_FIXED. A fixed mmap may fail
// after it has cleared its target, and another thread may then be given those
// addresses before they are unmapped here.
func mapFileAligned(fd int, offset int64, length, align uintptr, flags int) (unsafe.Pointer, error) {
	p, err := unix.MmapPtr(fd, offset, nil, length, readWrite, flags)
	if err != nil || uintptr(p)%align == 0 {
		return p, err
	}
	if err := unmap(p, length); err != nil {
		return nil, err
	}
	at, err := mapAndCut(length, align, unix.PROT_NONE, anonymous|unix.MAP_NORESERVE)
	if err != nil {
		return nil, err
	}
	if p, err = unix.MmapPtr(fd, offset, at, length, readWrite, flags|unix.MAP_FIXED); err != nil {
		_ = unmap(at, length) // the first error is the one to report
	}
	return p, err
}

// mapAndCut aligns anonymous memory, by taking more and cutting the ends off.
func mapAndCut(length, align uintptr, protection, flags int) (unsafe.Pointer, error) {
	p, err := unix.MmapPtr(-1, 0, nil, length+align, protection, flags)
	if err != nil {
		return nil, err
	}
	lead := -uintptr(p) & (align - 1)
	if lead > 0 {
		err = unmap(p, lead)
	}
	if err != nil {
		_ = unmap(p, length+align) // the first error is the one to report
		return nil, err
	}
	p = unsafe.Add(p, lead)
	if err := unmap(unsafe.Add(p, length), align-lead); err != nil {
		_ = unmap(p, length+align-lead) // likewise
		return nil, err
	}
	return p, nil
}

// Blank puts private zeros in place of the mapping mem, in one step.
func Blank(mem []byte) error {
	at := unsafe.Pointer(unsafe.SliceData(mem))
	if _, err := unix.MmapPtr(-1, 0, at, uintptr(len(mem)), readWrite, anonymous|unix.MAP_NORESERVE|unix.MAP_FIXED); err != nil {
		return Failed(err, "mmap over %s", quantity.Bytes(len(mem)))
	}
	libc.Invalidate(mem)
	return nil
}

// Resident returns how much of mem, which is whole pages, is in memory.
func Resident(mem []byte) (bytes int, err error) {
	var pages [4096]byte
	for chunk := range slices.Chunk(mem, len(pages)*PageSize) {
		if _, _, errno := syscall.Syscall(syscall.SYS_MINCORE, raw.Addr(chunk), uintptr(len(chunk)), uintptr(unsafe.Pointer(&pages))); errno != 0 {
			return 0, Failed(errno, "mincore of %s", quantity.Bytes(len(chunk)))
		}
		for _, page := range pages[:len(chunk)/PageSize] {
			bytes += int(page&1) * PageSize
		}
	}
	return bytes, nil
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
