package heap

import (
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/mcapool/mcapool/internal/parts"
	"github.com/mcapool/mcapool/internal/pins"
)

// Heap cuts regions into blocks. It is an mpool.Mpool with every ability, and
// users call it directly: a wrapper would add a tenth to the time of Free.
type Heap struct {
	near [nearCaches]atomic.Pointer[cache] // the first of caches again, one load away
	held blockWord                         // heldBy(peer)

	Shell
	pins *pins.Table

	caches   atomic.Pointer[[]*cache] // by P; replaced under cacheMu
	peer     int
	sender   senderWord // of this peer's transfers, without the time
	limits   Limits
	supply   Supply   // nil if shared
	segment  *Segment // nil if private
	endVigil func()   // likewise
	regions  atomic.Pointer[[]*region]
	bell     *cell
	closed   atomic.Bool
	_        [64]byte
	refusals atomic.Int64
	waits    atomic.Int64

	punchesSeen atomic.Uint64 // see punch.go

	cacheMu sync.Mutex

	// growMu comes before mu, and is held while the supply is called, which may
	// take long. It guards mapped.
	growMu sync.Mutex
	mapped int

	// mu guards changes to spans, recovery, and the following. It comes before holds.mu.
	mu          sync.Mutex
	committed   int // an estimate, for pacing sweeps
	allowance   int // what may be committed before the next sweep
	decay       decay
	census      census
	orphans     orphanSearch
	workDepth   int
	locksTested time.Time      // when reap last ignored the vigils
	stalled     map[int]uint64 // by peer: the work and pulse that were waited for in vain

	holds   holds
	waiters waiters
}

// Shell is the pool that a heap is a part of.
type Shell interface {
	parts.Holder
	Finalize() error
}

// Limits says how much a heap may hold.
type Limits struct {
	Capacity  int    // a multiple of UnitSize, or 0 for no limit
	Parameter string // what the user changes to get more, for messages
}

// Supply gives a private heap its regions.
type Supply interface {
	// Map returns at least size bytes, a multiple of Grain.
	Map(size int) (Memory, error)
	// Grain is a power of two, and at least UnitSize.
	Grain() int
	// Paged reports whether regions will be.
	Paged() bool
}

// Segment is a shared heap's one region, and the means to tell who is alive.
type Segment struct {
	Memory
	Identity   Identity
	Meta       []byte // as long as MetadataSize says, with the fixed part backed
	Locks      SlotLocks
	TransitTTL time.Duration // for this peer's transfers; 0 is none, and see Never
	Name       string        // for messages; empty if it has none

	// Unlinked reports whether the segment's name has ceased to lead to it.
	Unlinked func() bool
	// CommitMeta backs part of Meta.
	CommitMeta func(offset, size int) error
	// CheckRoom returns why that much more data certainly cannot be committed.
	CheckRoom func(size int) error
	// Vigil keeps a thread id in word until stop, or until this process dies.
	Vigil func(word *uint32) (stop func())
	// Sleep waits for Wake, while the 32 bits at addr equal seen.
	Sleep func(addr uintptr, seen uint32, timeout time.Duration)
	Wake  func(addr uintptr)
}

// SlotLocks are locks that the kernel drops when their holder dies.
type SlotLocks interface {
	IsLocked(slot int) (bool, error)
	TryLock(slot int) (bool, error)
	Unlock(slot int) error
}

// NewPrivate returns an empty heap that maps regions as it needs them.
func NewPrivate(supply Supply, limits Limits, table *pins.Table) *Heap {
	h := &Heap{pins: table, supply: supply, limits: limits, held: heldBy(0), bell: new(cell), allowance: minAllowance}
	h.regions.Store(new([]*region))
	h.waiters.wake = make(chan struct{}, 1)
	table.Guard.SetMarker(h.mark)
	table.OnLost(h.retireLost)
	return h
}

// Join attaches to a segment as a new peer. On failure the segment's memory is
// still the caller's.
func Join(segment *Segment, parameter string, table *pins.Table) (*Heap, error) {
	h := &Heap{pins: table, segment: segment, limits: Limits{segment.Identity.Size, parameter}, allowance: minAllowance}
	r := newRegion(segment.Meta, segment.Identity.Size)
	r.bind(h, segment.Memory)
	h.regions.Store(&[]*region{r})
	h.bell = &r.header.bell
	if err := h.takeSlot(); err != nil {
		return nil, err
	}
	table.Guard.SetMarker(h.mark)
	return h, nil
}

// MarkCommitted records in a new segment's metadata that all its data is backed.
func MarkCommitted(meta []byte, size int) {
	r := newRegion(meta, size)
	r.backed.setRange(0, len(r.units))
}

func (h *Heap) allRegions() []*region { return *h.regions.Load() }

// shared returns the region of a shared heap.
func (h *Heap) shared() *region { return h.allRegions()[0] }

func (h *Heap) owner() unsafe.Pointer { return unsafe.Pointer(h) }

// lock takes h.mu unless the heap is closed.
func (h *Heap) lock() error {
	h.mu.Lock()
	if h.closed.Load() {
		h.mu.Unlock()
		return ErrClosed
	}
	return nil
}
