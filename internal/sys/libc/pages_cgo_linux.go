//go:build cgo

package libc

/*
#include <stdint.h>
#include <sys/mman.h>

static void invalidate(uintptr_t at, size_t length) { munmap((void *)(at | 1), length - 1); }
*/
import "C"

import "github.com/mcapool/mcapool/internal/raw"

// Invalidate makes registration caches forget mem, which is whole pages. It goes
// with every call that drops or replaces pages, and changes nothing itself.
//
// UCX, Open MPI and libfabric cache registrations by address, and hook the C library
// to learn that the pages there have changed. They see no raw system call and no
// hole in a file, and old hooks of mremap lose its last argument. But all report a
// munmap before they make it, and the kernel refuses one that starts within a page.
// Such a start also keeps Open MPI from ending the process, as it does when a range
// starts where a registration in use does.
func Invalidate(mem []byte) {
	if len(mem) > 1 {
		C.invalidate(C.uintptr_t(raw.Addr(mem)), C.size_t(len(mem)))
	}
}
