package verbs

import "unsafe"

// A Domain is a struct ibv_pd.
type Domain struct{ Pointer unsafe.Pointer }

// A Region is a struct ibv_mr and its keys.
type Region struct {
	Pointer    unsafe.Pointer
	LKey, RKey uint32
}

// Device names the device of a [Domain].
type Device struct {
	Name string
	Path string // its directory in sysfs
}

// A Port is an active port of a device.
type Port struct {
	Number   int
	LID      uint16
	MTU      int // an enum ibv_mtu
	GIDs     int // the length of the GID table
	Ethernet bool
}
