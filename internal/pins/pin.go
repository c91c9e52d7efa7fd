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
	unknown  kind = iota // serves one registration
	goHeap               // serves any while it has one
	declared             // stays when idle, until it is evicted
	region               // the pool's own, until it unpins it
)

// A seat is a generation that is odd while a registration has it.
const (
	seatTaken  = 1
	seatClosed = 1 << 60

	// A ticket is its seat's word above the seat's number. Those who find no
	// seat stand, with a serial number in place of the word.
	seatBits = 2
	seats    = 2
	standing = 1<<seatBits - 1
)

// Pin is one pinned range. All that a hit touches, the keys included, is in the
// second of its three cache lines.
type Pin struct {
	// Under Table.mu.
	mem      []byte // also keeps Go memory alive
	unpin    func() error
	standing int

	raw.Keys
	extent
	table  *Table
	seats  [seats]atomic.Uint64
	used   uint64 // Table.clock at the last release
	access mpool.Access
	// watched sends Register and Deregister to the slow path: the table has
	// something to do when the pin falls idle.
	watched atomic.Bool

	kind kind

	// Under Table.mu.
	listed  bool // later calls may find it
	place   int  // in Table.idle, or -1
	queued  uint64
	guarded []guarded
	_       [16]byte // the allocator aligns objects of 192 bytes to a line
}

// pinOf returns the pin that keys are in, as all are.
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

// sit takes a seat and returns its ticket, or 0 if there is none.
func (p *Pin) sit() uint64 {
	for i := range p.seats {
		if w := p.seats[i].Load(); w&(seatTaken|seatClosed) == 0 && p.seats[i].CompareAndSwap(w, w+1) {
			return (w+1)<<seatBits | uint64(i)
		}
	}
	return 0
}

// rise gives up a ticket's seat, unless it has been given up before.
func (p *Pin) rise(ticket uint64) bool {
	i, w := ticket&standing, ticket>>seatBits
	return i < seats && w&seatTaken != 0 && p.seats[i].CompareAndSwap(w, w+1)
}

func (p *Pin) inUse() bool {
	return p.standing > 0 || (p.seats[0].Load()|p.seats[1].Load())&seatTaken != 0
}

// seated counts the registrations that p's seats have had.
func (p *Pin) seated() (n int64) {
	for i := range p.seats {
		n += int64(p.seats[i].Load()&^seatClosed+1) / 2
	}
	return n
}

// shut closes the seats of a pin that is idle, and reports whether it was.
func (p *Pin) shut() bool {
	for i := range p.seats {
		p.seats[i].Or(seatClosed)
	}
	idle := !p.inUse()
	if !idle {
		for i := range p.seats {
			p.seats[i].And(^uint64(seatClosed))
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
		p.table.bytes.Add(int64(p.size()))
	}
	return err
}

// end unpins the memory. After an error the bytes still count as pinned.
func (p *Pin) end() error {
	err := p.unpin()
	p.leaveGuards(err != nil)
	if err != nil {
		if proc.OnGoHeap(p.mem) {
			stranded.add(&p.mem[0])
		}
		return fmt.Errorf("unpinning %s at %#x: %w", quantity.Bytes(p.size()), p.from, err)
	}
	p.table.bytes.Add(-int64(p.size()))
	p.mem, p.unpin = nil, nil // a stale Registration must not keep Go memory alive
	return nil
}
