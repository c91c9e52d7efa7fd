// Package peer is the protocol among the processes that share a segment: their slots,
// their holds on shared blocks, transfers, and the recovery of what a dead one held.
// Package format has the structures that it works on.
//
// # Why a peer may die anywhere
//
// No lock lives in shared memory. Whatever is halfway through a change carries
// the name of the peer that is changing it, from the first write to the last:
//
//   - A held, marked or withheld block names its holder, so recovery frees it.
//   - A claimed head owns the tails that point to it, and no block word. Tails
//     are claimed upwards and released downwards, so recovery releases the run.
//   - A busy head may have some blocks open and some closed. Recovery retires
//     it, or opens it again on meeting a block that somebody holds.
//   - An owned record is being attached to a block or parted from it. Recovery
//     frees the block if its word is still shared. An open record that has no
//     holders is freed by whoever sees it.
//   - A message has a cell that says what is being done to it: see package mq.
//   - A name has an entry that does the same: see package names.
//   - A place in the line for room is a lease, which runs out: see line.go.
//   - The bitmaps and counters only speed searches up, and recovery marks every
//     span dirty, which rebuilds them.
//
// Recovery takes the same steps under the dead peer's name and lock, so it can
// be killed and run again.
package peer

import (
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/names"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// A Segment is the files of a shared pool, as one peer has them open.
type Segment interface {
	Settings() Settings
	// Size returns the size that the segment has now.
	Size() int
	// ResizeCommand returns the command that would give it another, if there is one.
	ResizeCommand(size int) string

	// The slots' locks are dropped by the kernel when their holder dies.
	IsLocked(slot int) (bool, error)
	TryLock(slot int) (bool, error)
	Unlock(slot int) error

	// CommitMeta backs part of the metadata.
	CommitMeta(offset, size int) error
	// MetadataBytes returns how much of the metadata is backed.
	MetadataBytes() (int, error)
	// MapQueues maps the queues' area, which it adds to the file if need be. It is called until it succeeds.
	MapQueues() (*format.QueueArea, error)
	// CommitQueues backs a part of that area.
	CommitQueues(offset, size int) error
	// MapNames and CommitNames do the same for the names' area.
	MapNames() (*format.NameArea, error)
	CommitNames(offset, size int) error
	// CheckRoom returns why that much more data certainly cannot be committed.
	CheckRoom(size int) error
	// Unlinked reports whether the segment's name has ceased to lead to it.
	Unlinked() bool
}

// Settings is what does not change while a peer is attached.
type Settings struct {
	format.Identity
	Meta []byte        // as long as MetadataSize says, with the fixed part backed
	TTL  time.Duration // of this peer's transfers; 0 is none, and see format.Never
	Name string        // for messages; empty if the segment has none

	Label string // and UID: what the tools show of this peer
	UID   uint32

	Backlog int // this peer's limit on what waits in queues, or 0

	// HugePageSize is set if the kernel backs the data with huge pages where it can. It would
	// fill in a smaller hole again.
	HugePageSize int
}

// A Region is the segment's data, as this process's heap has mapped it.
type Region struct {
	Meta   *format.Meta
	Data   []byte
	Origin *raw.Origin

	// LockP is proc.LockP unless the pool is closed. The metadata stays mapped until
	// proc.UnlockP.
	LockP func() bool
	// ReleaseUnmarked releases the pages of owned units that are not marked as backed.
	ReleaseUnmarked func(from, to int)
}

// A Peer is one pool's membership of a segment.
type Peer struct {
	Segment
	Slot int

	settings   Settings
	region     Region
	meta       *format.Meta
	pool       *core.Pool
	held       format.BlockWord  // format.HeldBy(Slot)
	sender     format.SenderWord // of this peer's transfers, without the time
	restorable bool              // the segment may be a backup that was put back
	stopRobust func()

	// The heap's lock guards these. It is held for Recover, ExpireOrphans, Leave and
	// the calls about work, and comes before holds.mu.
	workDepth   int
	locksTested time.Time      // when Recover last ignored the robust futexes
	stalled     map[int]uint64 // by peer: the progress that was waited for in vain
	recovery    *recovery      // nil unless RecoverInSteps has paused in it
	orphans     orphanSearch

	line    line
	waits   waits
	holds   holds
	queues  queues
	names   atomic.Pointer[names.Area] // set under queues.mu
	counted unheldCount
}

// Join takes a slot, and recovers the dead.
func Join(pool *core.Pool, segment Segment, region Region) (*Peer, error) {
	p := &Peer{Segment: segment, settings: segment.Settings(), region: region, meta: region.Meta, pool: pool}
	p.line.meta, p.line.waker = p.meta, &pool.Waker
	p.restorable = p.settings.Persist || p.meta.Header.Queues.Load() != 0 || p.meta.Header.Names.Load() != 0
	if err := p.takeSlot(); err != nil {
		return nil, err
	}
	pool.Line = &p.line
	pool.Waker.Attach(&p.meta.Header.Slots[p.Slot].Wake)
	return p, nil
}

// Detach is the first half of leaving, once the data is out of this process's reach.
// Its messages go back to their queues now, and its loads end, since a pin may put the second half off.
func (p *Peer) Detach() {
	self := func(peer int) bool { return peer == p.Slot }
	if area := p.queues.area.Load(); area != nil && p.lender() != nil {
		area.Recover(self)
	}
	if area := p.names.Load(); area != nil {
		area.Recover(self, 0, format.FirstEntry)
	}
	p.stopRobust()
}

// Leave gives up the slot, with all that the peer still holds.
func (p *Peer) Leave() error {
	p.holds.mu.Lock()
	p.holds.ended = true
	p.holds.mu.Unlock()
	p.BeginWork()
	_ = p.reclaim(p.Slot, format.SenderLeft) // which fails only to map the areas, and that is not needed here
	p.line.end()
	return p.vacate(p.Slot)
}

// AddStats fills in what concerns the segment.
func (p *Peer) AddStats(stats *mpool.Stats) {
	stats.Recoveries = int64(p.meta.Header.Recoveries.Load())
	stats.TransitExpiries = int64(p.meta.Header.Expiries.Load())
	stats.Unlinked = p.Unlinked()
	slots := p.meta.Slots()
	for i := range slots {
		if i != p.Slot && slots[i].Occupied() {
			stats.Peers++
		}
	}
}

// Punches counts the holes that peers have punched in the data.
func (p *Peer) Punches() uint64 { return p.meta.Header.Punches.Load() }

// Wake is for whoever has disarmed the wake word. It wakes the first peer in line.
func (p *Peer) Wake() { p.line.wakeFirst() }

func (p *Peer) wakeWaiters() {
	if p.meta.Header.WakeWord.Disarm() {
		p.Wake()
	}
}

// Buffer returns a Buffer of the data at offset.
func (p *Peer) Buffer(offset, size int, w format.BlockWord) raw.Buffer {
	return raw.Buffer{Data: unsafe.Pointer(&p.region.Data[offset]), Size: size, Origin: p.region.Origin, Word: uint64(w)}
}

// Data returns all of it.
func (p *Peer) Data() []byte { return p.region.Data }

// Offset returns where in the data b lies.
func (p *Peer) Offset(b raw.Buffer) int { return int(uintptr(b.Data) - raw.Addr(p.region.Data)) }
