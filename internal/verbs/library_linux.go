//go:build cgo

package verbs

/*
#cgo CFLAGS: -D_GNU_SOURCE
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

// dlerror belongs to the thread, so it is read before Go can change threads.
static void *load(const char *file, char *reason, size_t size) {
	void *library = dlopen(file, RTLD_NOW);
	if (!library)
		snprintf(reason, size, "%s", dlerror());
	return library;
}

// The library also exports each name at version 1.0, with other structs.
static void *find(void *library, const char *name, const char *version) {
#ifdef __GLIBC__
	return dlvsym(library, name, version);
#else
	return dlsym(library, name);
#endif
}
*/
import "C"

import (
	"fmt"
	"sync"
	"unsafe"

	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// library is never unloaded: its providers leave handlers behind.
var library = sync.OnceValues(func() (unsafe.Pointer, error) { return load("libibverbs.so.1") })

func load(file string) (unsafe.Pointer, error) {
	name := C.CString(file)
	defer C.free(unsafe.Pointer(name))
	var reason [512]C.char
	handle := C.load(name, &reason[0], C.size_t(len(reason)))
	if handle == nil {
		return nil, fmt.Errorf("%w: libibverbs cannot be loaded: %s: install rdma-core (on Debian, libibverbs1 and ibverbs-providers)",
			mpool.ErrUnavailable, C.GoString(&reason[0]))
	}
	return handle, nil
}

// Resolve loads the library, and stores the address of each named function.
func Resolve(functions map[string]*unsafe.Pointer) error {
	handle, err := library()
	if err != nil {
		return err
	}
	for function, address := range functions {
		if *address = find(handle, function, "IBVERBS_1.1"); *address == nil {
			return fmt.Errorf("%w: this libibverbs has no %s of version IBVERBS_1.1: install a current rdma-core", mpool.ErrUnavailable, function)
		}
	}
	return nil
}

func find(handle unsafe.Pointer, function, version string) unsafe.Pointer {
	cFunction, cVersion := C.CString(function), C.CString(version)
	defer C.free(unsafe.Pointer(cFunction))
	defer C.free(unsafe.Pointer(cVersion))
	return C.find(handle, cFunction, cVersion)
}

// ibv holds the library's functions once [Load] has succeeded.
var ibv struct {
	getDeviceList, freeDeviceList, openDevice, closeDevice, queryPort unsafe.Pointer
	queryDevice, allocPD, deallocPD, regMR, deregMR                   unsafe.Pointer

	regMRIOVA2 unsafe.Pointer // nil in a library that has no optional access flags
}

var resolved = sync.OnceValue(func() error {
	if handle, err := library(); err == nil {
		ibv.regMRIOVA2 = find(handle, "ibv_reg_mr_iova2", "IBVERBS_1.8")
	}
	return Resolve(map[string]*unsafe.Pointer{
		"ibv_get_device_list":  &ibv.getDeviceList,
		"ibv_free_device_list": &ibv.freeDeviceList,
		"ibv_open_device":      &ibv.openDevice,
		"ibv_close_device":     &ibv.closeDevice,
		"ibv_query_port":       &ibv.queryPort,
		"ibv_query_device":     &ibv.queryDevice,
		"ibv_alloc_pd":         &ibv.allocPD,
		"ibv_dealloc_pd":       &ibv.deallocPD,
		"ibv_reg_mr":           &ibv.regMR,
		"ibv_dereg_mr":         &ibv.deregMR,
	})
})

// Load makes the library ready. A [Domain] that did not come from [Open] may be
// used only after it has succeeded.
func Load() error {
	// The library keeps device files open for writing, so they must not get descriptors 0 to 2.
	if err := sys.ReserveStdio(); err != nil {
		return err
	}
	return resolved()
}
