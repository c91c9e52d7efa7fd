package mpool

import (
	"sync/atomic"
	"unsafe"
)

// Buffer is one hold on a block of pool memory. It is a small comparable value:
// copies stand for the same hold, and all go stale when one is freed. The zero
// Buffer is empty: any pool can free or reallocate it, and none can share it.
type Buffer struct {
	// Four words is the most that the compiler keeps in registers. Package
	// internal/raw mirrors the layout.
	data   unsafe.Pointer
	size   int
	origin *origin
	word   uint64 //nolint:unused // set through the mirror, and compared by ==
}

// origin is the part of a region that its buffers can see.
type origin struct {
	keys  atomic.Pointer[keys]
	clear func([]byte) error // nil unless the memory is opaque
}

// Bytes returns the memory. Its length and capacity are the size asked for. It
// must not be used once the hold has ended, nor read or written if the pool [IsOpaque].
func (b Buffer) Bytes() []byte {
	// The checks in unsafe.Slice cannot fail here, and cost a twentieth of Alloc and Free.
	return *(*[]byte)(unsafe.Pointer(&struct {
		data     unsafe.Pointer
		len, cap int
	}{b.data, b.size, b.size}))
}

// Addr returns the address of the first byte, or 0 for the zero Buffer.
func (b Buffer) Addr() uintptr { return uintptr(b.data) }

// Registration returns the keys to b's memory, if its pool pins what it
// allocates. The registration is the pool's to end, not the caller's. It
// reports false once a plugin that held the pin has died.
func (b Buffer) Registration() (Registration, bool) {
	if b.origin == nil {
		return Registration{}, false
	}
	k := b.origin.keys.Load()
	if k == nil || k.lost != nil && k.lost.Load() {
		return Registration{}, false
	}
	return Registration{addr: b.Addr(), size: b.size, keys: k}, true
}
