package pins

import (
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

const (
	remoteAccess = mpool.RemoteRead | mpool.RemoteWrite | mpool.RemoteAtomic
	allAccess    = mpool.LocalWrite | remoteAccess
)

// Complete checks a set of rights and adds those that it implies.
func Complete(access mpool.Access) (mpool.Access, error) {
	if access&^allAccess != 0 {
		return 0, fmt.Errorf("%w: access %v has unknown bits: combine mpool's Access constants", mpool.ErrInvalid, access)
	}
	return implied(access), nil
}

func implied(access mpool.Access) mpool.Access {
	if access&(mpool.RemoteWrite|mpool.RemoteAtomic) != 0 {
		access |= mpool.LocalWrite
	}
	return access
}

// kind says whose memory a pin covers, and so how long it may be used.
type kind uint8

const (
	uncached kind = iota // serves one registration
	goHeap               // serves further registrations while it has at least one
	declared             // stays when idle, until it is evicted
	region               // the pool's own, until it unpins it
)

// A pin has two reference slots, which registrations take without a lock. A slot
// holds a generation number, which is odd while the slot is taken.
const (
	slotTaken  = 1
	slotClosed = 1 << 60

	// A ticket identifies a registration: its slot's generation, and in the low bits
	// the slot's index. When both slots are taken, the reference is counted under
	// the table's lock, and its ticket has a serial number and the index overflowSlot.
	slotBits     = 2
	slotCount    = 2
	overflowSlot = 1<<slotBits - 1
)

// Pin is one pinned range. All that a hit touches, the keys included, is in the
// second of its three cache lines.
type Pin struct {
	// Under Table.mu.
	mem      []byte // also keeps Go memory alive
	unpin    func() error
	overflow int // the registrations that have no slot

	raw.Keys
	extent
	table  *Table
	slots  [slotCount]atomic.Uint64
	used   uint64 // Table.clock at the last release
	access mpool.Access
	// watched sends Register and Deregister through the table's lock, because
	// the table must act when the pin becomes idle.
	watched atomic.Bool

	kind kind

	// Under Table.mu.
	listed  bool   // later calls may find it
	place   int    // in Table.idle, or -1
	queued  uint64 // the value of used when it entered Table.idle
	guarded []guarded
	_       [16]byte // the allocator aligns objects of 192 bytes to a line
}

// pinOf returns the pin around keys. Every raw.Keys is a field of a Pin.
func pinOf(keys *raw.Keys) *Pin {
	return (*Pin)(unsafe.Add(unsafe.Pointer(keys), -int(unsafe.Offsetof(Pin{}.Keys))))
}

// serves reports whether a registration may be given p's keys.
func (p *Pin) serves(want extent, access mpool.Access) bool {
	if p.access&remoteAccess != access&remoteAccess || access&^p.access != 0 {
		return false
	}
	if access&remoteAccess != 0 && p.kind != region {
		return p.extent == want
	}
	return p.contains(want)
}

// acquire takes a reference slot and returns its ticket, or 0 if none is free.
func (p *Pin) acquire() uint64 {
	for i := range p.slots {
		if w := p.slots[i].Load(); w&(slotTaken|slotClosed) == 0 && p.slots[i].CompareAndSwap(w, w+1) {
			return (w+1)<<slotBits | uint64(i)
		}
	}
	return 0
}

// release frees a ticket's slot, and reports false if the ticket does not hold one.
func (p *Pin) release(ticket uint64) bool {
	i, w := ticket&overflowSlot, ticket>>slotBits
	return i < slotCount && w&slotTaken != 0 && p.slots[i].CompareAndSwap(w, w+1)
}

func (p *Pin) inUse() bool {
	return p.overflow > 0 || (p.slots[0].Load()|p.slots[1].Load())&slotTaken != 0
}

// acquisitions counts how often p's slots have been taken.
func (p *Pin) acquisitions() (n int64) {
	for i := range p.slots {
		n += int64(p.slots[i].Load()&^slotClosed+1) / 2
	}
	return n
}

// closeIfIdle closes p's slots for good if it has no registration, and reports whether it did.
func (p *Pin) closeIfIdle() bool {
	for i := range p.slots {
		p.slots[i].Or(slotClosed)
	}
	idle := !p.inUse()
	if !idle {
		for i := range p.slots {
			p.slots[i].And(^uint64(slotClosed))
		}
	}
	return idle
}

func (p *Pin) registration(want extent, ticket uint64) mpool.Registration {
	return raw.Registration{Addr: want.from, Size: want.size(), Keys: &p.Keys, Ticket: ticket}.Public()
}

// begin pins the memory.
func (p *Pin) begin() (err error) {
	if p.Keys, p.unpin, err = p.table.pinner(p.mem, p.access); err == nil {
		p.table.addBytes(p.size())
	}
	return err
}

// end unpins the memory. After an error the bytes still count as pinned.
func (p *Pin) end() error {
	err := p.unpin()
	p.leaveGuards(err != nil)
	if err != nil {
		if proc.OnGoHeap(p.mem) {
			keepAlive.Store(&p.mem[0], nil)
		}
		return fmt.Errorf("unpinning %s at %#x: %w", quantity.Bytes(p.size()), p.from, err)
	}
	p.table.addBytes(-p.size())
	p.mem, p.unpin = nil, nil // a stale Registration must not keep Go memory alive
	return nil
}
