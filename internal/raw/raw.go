// Package raw makes and opens mpool's opaque values.
//
// Package mpool imports nothing of ours and exports no constructors, so this
// package mirrors its structs field for field. A test holds the two together.
package raw

import (
	"sync/atomic"
	"unsafe"

	"github.com/mcapool/mcapool/mpool"
)

// Buffer mirrors mpool.Buffer.
type Buffer struct {
	Data   unsafe.Pointer
	Size   int
	Origin *Origin
	Word   uint64 // the allocator's own
}

// Origin is the first field of whatever an allocator cuts buffers from.
type Origin struct {
	Keys atomic.Pointer[Keys] // nil unless the memory is pinned

	// Clear is nil unless the memory is opaque. It is set before the first buffer is cut.
	Clear func([]byte) error

	// owner identifies the allocator, and is nil once the memory is gone. Only
	// the owner knows which struct surrounds the Origin.
	owner unsafe.Pointer
}

// Own makes the memory owner's.
func (o *Origin) Own(owner unsafe.Pointer) { atomic.StorePointer(&o.owner, owner) }

// Owner returns what Own was given.
func (o *Origin) Owner() unsafe.Pointer { return atomic.LoadPointer(&o.owner) }

// OwnedBy reports whether owner may treat o as its own.
func (o *Origin) OwnedBy(owner unsafe.Pointer) bool {
	return o != nil && o.Owner() == owner
}

// Disown marks the memory as gone, after its last buffer was freed.
func (o *Origin) Disown() { atomic.StorePointer(&o.owner, nil) }

// Gone reports whether Disown was called.
func (o *Origin) Gone() bool { return o.OwnedBy(nil) }

// Registration mirrors mpool.Registration.
type Registration struct {
	Addr   uintptr
	Size   int
	Keys   *Keys
	Ticket uint64 // 0 for a buffer's own registration
}

// Keys mirrors what a registration sees of its pin.
type Keys struct {
	Native        any
	Lost          *atomic.Bool // nil unless the pin can end behind the pool's back
	Local, Remote uint32
}

// Handle mirrors mpool.Handle.
type Handle struct {
	Segment, Block, Stamp uint64
}

// Public returns b as users see it.
func (b Buffer) Public() mpool.Buffer { return *(*mpool.Buffer)(unsafe.Pointer(&b)) }

// OpenBuffer is the inverse of Buffer.Public.
func OpenBuffer(b mpool.Buffer) Buffer { return *(*Buffer)(unsafe.Pointer(&b)) }

// Public returns r as users see it.
func (r Registration) Public() mpool.Registration { return *(*mpool.Registration)(unsafe.Pointer(&r)) }

// OpenRegistration is the inverse of Registration.Public.
func OpenRegistration(r mpool.Registration) Registration { return *(*Registration)(unsafe.Pointer(&r)) }

// Public returns h as users see it.
func (h Handle) Public() mpool.Handle { return *(*mpool.Handle)(unsafe.Pointer(&h)) }

// OpenHandle is the inverse of Handle.Public.
func OpenHandle(h mpool.Handle) Handle { return *(*Handle)(unsafe.Pointer(&h)) }

// Addr returns the address at which mem starts.
func Addr(mem []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(mem))) }

// Overlaps reports whether mem reaches into the size bytes at addr.
func Overlaps(mem []byte, addr uintptr, size int) bool {
	return Addr(mem) < addr+uintptr(size) && addr < Addr(mem)+uintptr(len(mem))
}
