//go:build cgo

package verbs

/*
#include "abi.h"

static struct mca_device **get_device_list(void *f, int *n) { return ((struct mca_device **(*)(int *))f)(n); }
static void free_device_list(void *f, struct mca_device **list) { ((void (*)(struct mca_device **))f)(list); }
static void *create(void *f, void *parent) { return ((void *(*)(void *))f)(parent); }
static int destroy(void *f, void *object) { return ((int (*)(void *))f)(object); }

static int query_device(void *f, void *context, struct mca_device_attr *attr) {
	return ((int (*)(void *, struct mca_device_attr *))f)(context, attr);
}

static int query_port(void *f, void *context, uint8_t port, struct mca_port_attr *attr) {
	return ((int (*)(void *, uint8_t, struct mca_port_attr *))f)(context, port, attr);
}
*/
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strings"
	"syscall"
	"unsafe"

	"github.com/mcapool/mcapool/mpool"
)

const noDevice = "there is no RDMA device: load its driver and ib_uverbs, install ibverbs-providers, and in a container pass in /dev/infiniband"

// Open makes a domain on the named device, or for "" on the first by name that
// has an active port. Every error is mpool.ErrUnavailable.
func Open(name string) (Domain, error) {
	if err := Load(); err != nil {
		return Domain{}, err
	}
	var count C.int
	list, errno := C.get_device_list(ibv.getDeviceList, &count)
	if list == nil {
		return Domain{}, fmt.Errorf("%w: %s (ibv_get_device_list: %w)", mpool.ErrUnavailable, noDevice, cause(errno))
	}
	defer C.free_device_list(ibv.freeDeviceList, list)
	devices := slices.Clone(unsafe.Slice(list, count))
	slices.SortFunc(devices, func(a, b *C.struct_mca_device) int { return strings.Compare(nameOf(a), nameOf(b)) })

	var others, reasons []string
	for _, device := range devices {
		if name != "" && name != nameOf(device) {
			others = append(others, nameOf(device))
			continue
		}
		domain, err := openDevice(device)
		if err == nil {
			return domain, nil
		}
		reasons = append(reasons, nameOf(device)+": "+err.Error())
	}
	switch {
	case len(reasons) > 0:
		return Domain{}, fmt.Errorf("%w: %s", mpool.ErrUnavailable, strings.Join(reasons, "; "))
	case len(others) > 0:
		return Domain{}, fmt.Errorf("%w: rdma.device is %.80q, and this machine has only %s", mpool.ErrUnavailable, name, strings.Join(others, ", "))
	}
	return Domain{}, fmt.Errorf("%w: %s", mpool.ErrUnavailable, noDevice)
}

func nameOf(device *C.struct_mca_device) string { return C.GoString(&device.name[0]) }

func openDevice(device *C.struct_mca_device) (domain Domain, err error) {
	context, errno := C.create(ibv.openDevice, unsafe.Pointer(device))
	if context == nil {
		return Domain{}, fmt.Errorf("ibv_open_device: %w: %s", cause(errno), remedy(errno, device))
	}
	if _, err = activePort(context); err == nil {
		pd, errno := C.create(ibv.allocPD, context)
		if pd != nil {
			return Domain{pd}, nil
		}
		err = fmt.Errorf("ibv_alloc_pd: %w: %s", cause(errno), remedy(errno, device))
	}
	C.destroy(ibv.closeDevice, context)
	return Domain{}, err
}

// remedy is for a device or a domain that could not be opened.
func remedy(errno error, device *C.struct_mca_device) string {
	switch {
	case errors.Is(errno, fs.ErrPermission), errors.Is(errno, fs.ErrNotExist):
		return "this user must be able to read and write /dev/infiniband/" + C.GoString(&device.dev_name[0])
	case errors.Is(errno, syscall.EAGAIN):
		return CgroupLimit
	case errors.Is(errno, syscall.EMFILE):
		return "raise ulimit -n"
	}
	return "see dmesg for the driver's reason"
}

// activePort counts from 1 until the device refuses the number.
func activePort(context unsafe.Pointer) (Port, error) {
	number := 1
	for ; number <= math.MaxUint8; number++ {
		var attr C.struct_mca_port_attr
		if C.query_port(ibv.queryPort, context, C.uint8_t(number), &attr) != 0 {
			break
		}
		if attr.state == C.MCA_PORT_ACTIVE {
			return Port{
				Number: number, LID: uint16(attr.lid), MTU: int(attr.active_mtu), GIDs: int(attr.gid_tbl_len),
				NeedsGRH: attr.link_layer == C.MCA_LINK_LAYER_ETHERNET || attr.flags&C.MCA_QPF_GRH_REQUIRED != 0,
			}, nil
		}
	}
	return Port{}, fmt.Errorf("no active port among its %d: see `rdma link`, and check the link and any subnet manager", number-1)
}

func (d Domain) context() *C.struct_mca_context { return (*C.struct_mca_pd)(d.Pointer).context }

// ActivePort returns the first active port of d's device.
func (d Domain) ActivePort() (Port, error) {
	port, err := activePort(unsafe.Pointer(d.context()))
	if err != nil {
		return Port{}, fmt.Errorf("%w: %s: %w", mpool.ErrUnavailable, d.Device().Name, err)
	}
	return port, nil
}

// Device returns the device that d belongs to.
func (d Domain) Device() Device {
	device := d.context().device
	return Device{Name: nameOf(device), Path: C.GoString(&device.ibdev_path[0]), IWARP: device.transport_type == C.MCA_TRANSPORT_IWARP}
}

// Limits is ibv_query_device, and its error is the errno.
func (d Domain) Limits() (Limits, error) {
	var attr C.struct_mca_device_attr
	if status := C.query_device(ibv.queryDevice, unsafe.Pointer(d.context()), &attr); status != 0 {
		return Limits{}, syscall.Errno(status)
	}
	return Limits{Regions: int(attr.max_mr), RegionSize: uint64(attr.max_mr_size)}, nil
}

// destroyed reports whether an object of d's is gone, given the status of the call that destroys it.
func (d Domain) destroyed(status C.int) bool {
	if syscall.Errno(status) != syscall.EIO {
		return status == 0
	}
	_, err := d.Limits()
	return Removed(err)
}

// Close frees a domain from [Open], and closes its device. A domain that is
// still in use stays open, since what uses it refers to both.
func (d Domain) Close() error {
	context, name := d.context(), d.Device().Name
	if status := C.destroy(ibv.deallocPD, d.Pointer); !d.destroyed(status) {
		errno, remedy := syscall.Errno(status), "see dmesg for the driver's reason"
		if errno == syscall.EBUSY {
			remedy = "destroy its queue pairs and memory regions before Finalize"
		}
		return fmt.Errorf("%w: the protection domain on %s stays open: ibv_dealloc_pd: %w: %s", mpool.ErrLeak, name, errno, remedy)
	}
	if status, errno := C.destroy(ibv.closeDevice, unsafe.Pointer(context)); status != 0 {
		return fmt.Errorf("%w: ibv_close_device of %s: %w", mpool.ErrLeak, name, cause(errno))
	}
	return nil
}

// cause stands in for the errno that some providers do not set.
func cause(errno error) error { return cmp.Or(errno, error(syscall.EIO)) }
