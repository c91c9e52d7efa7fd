//go:build (linux && !cgo) || darwin

package libc

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Munmap is munmap. The error is the bare errno.
func Munmap(mem []byte) error {
	return unix.MunmapPtr(unsafe.Pointer(unsafe.SliceData(mem)), uintptr(len(mem)))
}

// DontNeed is madvise with MADV_DONTNEED. The error is the bare errno.
func DontNeed(mem []byte) error { return unix.Madvise(mem, unix.MADV_DONTNEED) }
