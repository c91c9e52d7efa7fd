package shmfile

import (
	"cmp"

	"github.com/mcapool/mcapool/internal/peer"
	"github.com/mcapool/mcapool/internal/sys"
)

// Settings implements peer.Segment, as do the methods below.
func (f *Files) Settings() peer.Settings {
	return peer.Settings{
		Identity: f.Identity, Meta: f.mapped, TTL: cmp.Or(f.ttl, f.Identity.TransitTTL), Name: f.name, Backlog: f.backlog,
		HugePageSize: f.Volume.TransparentPageSize(f.data),
	}
}

// IsLocked reports whether another peer has a slot's lock.
func (f *Files) IsLocked(slot int) (bool, error) { return sys.IsLocked(f.locks, firstSlotByte+slot) }

// TryLock takes a slot's lock, unless another peer has it.
func (f *Files) TryLock(slot int) (bool, error) {
	return sys.SetLock(f.locks, firstSlotByte+slot, sys.Exclusive)
}

// Unlock undoes TryLock.
func (f *Files) Unlock(slot int) error {
	_, err := sys.SetLock(f.locks, firstSlotByte+slot, sys.Unlocked)
	return err
}

// LockFDs returns the descriptors that have this peer's locks. A forked child must close them.
func (f *Files) LockFDs() (meta, data uintptr) { return f.locks.Fd(), f.data.Fd() }
