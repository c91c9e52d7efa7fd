//go:build cgo

package verbs

/*
#include "abi.h"

static struct mca_mr *reg_mr(void *f, void *pd, uintptr_t addr, size_t length, int access) {
	return ((struct mca_mr *(*)(void *, void *, size_t, int))f)(pd, (void *)addr, length, access);
}

static struct mca_mr *reg_mr_iova2(void *f, void *pd, uintptr_t addr, size_t length, int access) {
	return ((struct mca_mr *(*)(void *, void *, size_t, uint64_t, unsigned))f)(pd, (void *)addr, length, addr, access);
}

static int dereg_mr(void *f, void *mr) { return ((int (*)(void *))f)(mr); }
*/
import "C"

import (
	"syscall"
	"unsafe"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// Register is ibv_reg_mr, and its error is the errno. Memory of Go's must be
// pinned until [Deregister], since C keeps its address.
func (d Domain) Register(mem []byte, access mpool.Access, relaxedOrdering bool) (Region, error) {
	var mr *C.struct_mca_mr
	var errno error
	addr, size := C.uintptr_t(raw.Addr(mem)), C.size_t(len(mem))
	if relaxedOrdering && ibv.regMRIOVA2 != nil {
		// This entry point drops the flag for a kernel that would refuse it.
		mr, errno = C.reg_mr_iova2(ibv.regMRIOVA2, d.Pointer, addr, size, flagsOf(access)|C.MCA_ACCESS_RELAXED_ORDERING)
	} else {
		mr, errno = C.reg_mr(ibv.regMR, d.Pointer, addr, size, flagsOf(access))
	}
	if mr == nil {
		return Region{}, cause(errno)
	}
	return Region{Pointer: unsafe.Pointer(mr), LKey: uint32(mr.lkey), RKey: uint32(mr.rkey)}, nil
}

// Deregister is ibv_dereg_mr, and its error is the errno. It succeeds for a region
// that has ended with its device.
func Deregister(mr unsafe.Pointer) error {
	d := Domain{unsafe.Pointer((*C.struct_mca_mr)(mr).pd)}
	if status := C.dereg_mr(ibv.deregMR, mr); !d.destroyed(status) {
		return syscall.Errno(status)
	}
	return nil
}

// flagsOf adds local write to the remote rights that ibv_reg_mr refuses without it.
func flagsOf(access mpool.Access) (flags C.int) {
	if access&mpool.LocalWrite != 0 {
		flags |= C.MCA_ACCESS_LOCAL_WRITE
	}
	if access&mpool.RemoteRead != 0 {
		flags |= C.MCA_ACCESS_REMOTE_READ
	}
	if access&mpool.RemoteWrite != 0 {
		flags |= C.MCA_ACCESS_REMOTE_WRITE | C.MCA_ACCESS_LOCAL_WRITE
	}
	if access&mpool.RemoteAtomic != 0 {
		flags |= C.MCA_ACCESS_REMOTE_ATOMIC | C.MCA_ACCESS_LOCAL_WRITE
	}
	return flags
}
