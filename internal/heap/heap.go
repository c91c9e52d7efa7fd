package heap

import (
	"errors"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// Heap cuts regions into blocks. It is an mpool.Mpool and its core.Allocator.
type Heap struct {
	caches caches           // changed under cacheMu
	held   format.BlockWord // format.HeldBy(slot)
	cached format.BlockWord // format.BlockCached if a P keeps the blocks that it frees, and else 0

	*core.Pool
	supply supply
	peers  peers
	slot   int

	regions     atomic.Pointer[[]*region]
	index       atomic.Pointer[index]
	wakeWord    *format.WakeWord
	punchesSeen atomic.Uint64 // see punch.go
	_           [64]byte

	cacheMu sync.Mutex

	// mu guards changes to spans, recovery, and the following.
	mu        sync.Mutex
	committed int // an estimate, for pacing sweeps
	allowance int // what may be committed before the next sweep
	decay     decay
	coarse    coarsening

	// See steps.go.
	contenders atomic.Int32
	walks      sync.RWMutex

	withheld withheld
}

// A supply is where a heap's memory comes from, and goes back to: regions of its
// own, or a segment.
type supply interface {
	// grow adds a region for want, unless the regions are no longer those seen.
	grow(want request, seen *[]*region) error
	// unmapIdle unmaps the regions that have no span, and reports whether there were any.
	unmapIdle() (bool, error)
	// unmapRetired unmaps what is left of those regions, which stops the world.
	unmapRetired() error
	// trimRun returns the least and the most bytes that Trim releases at a time: powers of two.
	trimRun() (grain, run int)
	// metadataBytes is for a caller that has begun a walk.
	metadataBytes() (int, error)
	// release returns the pages of claimed units, and reports whether they count as gone.
	release(r *region, from, to int) (bool, error)
	// refuse makes a last attempt, and words the refusal. Cause is errNoRoom, or why no pages were to be had.
	refuse(want request, cause error) (raw.Buffer, error)
	shutdown() error
}

// peers is what a heap asks of package peer, which documents each method. A private
// heap has noPeers.
type peers interface {
	BeginWork()
	EndWork()
	Heartbeat()
	OthersWork() uint64
	AwaitOthers()
	Recover() (bool, error)
	RecoverInSteps(pause func()) error
	Wake()
	Punches() uint64
	AddStats(*mpool.Stats)

	CommitMeta(offset, size int) error
	CheckRoom(size int) error

	DropHold(raw.Buffer) (withheld format.BlockWord, err error)
	VerifyHold(b raw.Buffer, sole bool) (marked bool, err error)
	Unshare(raw.Buffer) (raw.Buffer, error)
	Lookup(offset int) (raw.Buffer, bool)
	Mark(offset int) bool
}

// errNoRoom means that one way of finding a block has failed.
var errNoRoom = errors.New("no room")

func newHeap(pool *core.Pool) *Heap {
	h := &Heap{Pool: pool, allowance: minAllowance}
	h.setRegions(nil)
	pool.Pins.Guard.SetMarker(h.mark)
	return h
}

func (h *Heap) allRegions() []*region { return *h.regions.Load() }

func (h *Heap) owner() unsafe.Pointer { return unsafe.Pointer(h) }

// lock takes h.mu unless the pool is closed.
func (h *Heap) lock() error {
	h.contenders.Add(1)
	defer h.contenders.Add(-1)
	return h.LockIfOpen(&h.mu)
}

// recoverNow recovers dead peers for a caller that holds no lock, and has an error of
// its own to report if nothing comes of it.
func (h *Heap) recoverNow() bool {
	if h.lock() != nil {
		return false
	}
	defer h.mu.Unlock()
	freed, _ := h.peers.Recover()
	return freed
}
