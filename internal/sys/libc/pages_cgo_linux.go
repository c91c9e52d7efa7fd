//go:build cgo

package libc

/*
#define _GNU_SOURCE
#include <errno.h>
#include <stdint.h>
#include <sys/mman.h>

static int unmap(uintptr_t at, size_t length) { return munmap((void *)at, length) ? errno : 0; }
static int discard(uintptr_t at, size_t length) { return madvise((void *)at, length, MADV_DONTNEED) ? errno : 0; }
*/
import "C"

import (
	"syscall"

	"github.com/mcapool/mcapool/internal/raw"
)

// Munmap is munmap. The error is the bare errno.
func Munmap(mem []byte) error {
	return errorOf(C.unmap(C.uintptr_t(raw.Addr(mem)), C.size_t(len(mem))))
}

// DontNeed is madvise with MADV_DONTNEED. The error is the bare errno.
func DontNeed(mem []byte) error {
	return errorOf(C.discard(C.uintptr_t(raw.Addr(mem)), C.size_t(len(mem))))
}

// Invalidate makes the caches drop their idle registrations of mem, which starts at
// a page, and changes nothing else. It follows a change that no hook reports.
//
// The hooks report a munmap before they make it, and the kernel refuses this one
// because it starts within a page. That also keeps Open MPI from ending the process,
// as it does when a range starts where a registration in use does.
func Invalidate(mem []byte) {
	if len(mem) > 1 && raw.Addr(mem)%2 == 0 {
		_ = Munmap(mem[1:])
	}
}

func errorOf(errno C.int) error {
	if errno == 0 {
		return nil
	}
	return syscall.Errno(errno)
}
