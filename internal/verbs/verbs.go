package verbs

import (
	"errors"
	"syscall"
	"unsafe"
)

// A Domain is a struct ibv_pd.
type Domain struct{ Pointer unsafe.Pointer }

// A Region is a struct ibv_mr and its keys.
type Region struct {
	Pointer    unsafe.Pointer
	LKey, RKey uint32
}

// Device names the device of a [Domain].
type Device struct {
	Name  string
	Path  string // its directory in sysfs
	IWARP bool
}

// Limits are what a device can register, for all processes together.
type Limits struct {
	Regions    int
	RegionSize uint64
}

// A Port is an active port of a device.
type Port struct {
	Number   int
	LID      uint16
	MTU      int  // an enum ibv_mtu
	GIDs     int  // the length of the GID table
	NeedsGRH bool // every address needs a global route, as on all of RoCE
}

// CgroupLimit explains EAGAIN, which is how the rdma cgroup refuses a handle or an object.
const CgroupLimit = "the cgroup's rdma.max is reached, or the device is out of resources: raise rdma.max, and see `rdma resource`"

// Removed reports whether an error of [Domain.Limits] means that the device has been
// removed or reset. The kernel then destroys all of a process's objects itself, and
// answers every call with EIO. A driver may also give EIO for one call that failed.
func Removed(err error) bool { return errors.Is(err, syscall.EIO) }
