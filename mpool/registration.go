package mpool

import (
	"fmt"
	"strings"
	"sync/atomic"
)

// Access is a set of rights to pinned memory. Local reading is always allowed.
type Access uint32

// The rights. RemoteWrite and RemoteAtomic imply LocalWrite, as verbs requires.
const (
	LocalWrite Access = 1 << iota
	RemoteRead
	RemoteWrite
	RemoteAtomic
)

// String lists the rights as a config file spells them: "local_write,remote_read".
func (a Access) String() string {
	if a == 0 {
		return "local_read"
	}
	var names []string
	for i, name := range []string{"local_write", "remote_read", "remote_write", "remote_atomic"} {
		if bit := Access(1) << i; a&bit != 0 {
			names = append(names, name)
			a &^= bit
		}
	}
	if a != 0 {
		names = append(names, fmt.Sprintf("%#x", uint32(a)))
	}
	return strings.Join(names, ",")
}

// Registration is a pinned range and the keys that a device needs to reach it.
// It reports the range that was asked for, though the pin may be wider.
type Registration struct {
	// Package internal/raw mirrors the layout.
	addr   uintptr
	size   int
	keys   *keys
	ticket uint64 //nolint:unused // set through the mirror, and compared by ==
}

// keys is the part of a pin that its registrations can see.
type keys struct {
	native        any
	lost          *atomic.Bool // nil unless another process holds the pin
	local, remote uint32
}

// Addr returns the address of the first byte.
func (r Registration) Addr() uintptr { return r.addr }

// Len returns the number of bytes.
func (r Registration) Len() int { return r.size }

// LKey returns the key for local work requests.
func (r Registration) LKey() uint32 {
	if r.keys == nil {
		return 0
	}
	return r.keys.local
}

// RKey returns the key that a remote peer presents.
func (r Registration) RKey() uint32 {
	if r.keys == nil {
		return 0
	}
	return r.keys.remote
}

// Native returns the registrar's own object, or nil if it has none. For verbs
// that is an [unsafe.Pointer] to the struct ibv_mr.
func (r Registration) Native() any {
	if r.keys == nil {
		return nil
	}
	return r.keys.native
}
