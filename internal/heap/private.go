package heap

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// private is the supply of a heap that maps regions as it needs them.
type private struct {
	*Heap

	// growMu comes before Heap.mu, and is held while the source is called, which may
	// take long. It guards the following.
	growMu   sync.Mutex
	mapped   int
	retired  []*region                   // see idle.go
	cleanups map[*region]runtime.Cleanup // see dropped.go
}

// NewPrivate returns an empty heap, which releases pages that stay unused for
// releaseAfter, unless that is 0.
func NewPrivate(pool *core.Pool, releaseAfter time.Duration) *Heap {
	h := newHeap(pool)
	supply := &private{Heap: h, cleanups: map[*region]runtime.Cleanup{}}
	h.supply, h.peers = supply, noPeers{&pool.Waker}
	h.held, h.wakeWord = format.HeldBy(0), new(format.WakeWord)
	if proc.HasBarrier() {
		h.cached = format.BlockCached
	}
	if pool.Paged() {
		h.decay.period = releaseAfter
	}
	pool.Pins.OnLost(h.retireLost)
	if pool.PinAll {
		pool.Pins.OnShortage(supply.yieldIdle)
	}
	return h
}

func (h *private) grain() int { return max(h.PageSize, format.UnitSize) }

func (h *private) grow(want request, seen *[]*region) error {
	h.growMu.Lock()
	defer h.growMu.Unlock()
	if h.Closed.Load() {
		return core.ErrClosed
	}
	if h.regions.Load() != seen {
		return nil
	}
	// An idle region was too short. Keeping it would let ever larger requests pile them up.
	if _, err := h.retireIdle(); err != nil {
		return err
	}
	room := format.MaxRegion
	if h.Limits.Capacity > 0 {
		room = min(room, h.Limits.Capacity-h.mapped)
	}
	least := sys.RoundUp(want.size, h.grain())
	if least > room {
		return h.atCapacity(want.size)
	}
	size := min(h.regionSize(want), room)
	add := func() error { return h.addRegion(size, least, want) }
	err := sys.WithAddressSpace(size+format.PrivateSize(size), h.mapped+size, add)
	if errors.Is(err, mpool.ErrNoMemory) && len(h.retired) > 0 {
		h.awaitWalks()
		if err = h.quiesceAndUnmap(); err == nil {
			err = sys.WithAddressSpace(size+format.PrivateSize(size), h.mapped+size, add)
		}
	}
	return err
}

// addRegion adds a region of size bytes, or of less down to need if the source
// is short. The caller holds h.growMu.
func (h *private) addRegion(size, need int, want request) error {
	err := h.mapRegion(size, want)
	for errors.Is(err, mpool.ErrNoMemory) && size > need {
		size = max(sys.RoundUp(size/2, h.grain()), need)
		err = h.mapRegion(size, want)
	}
	return err
}

func (h *private) mapRegion(size int, want request) error {
	m, err := h.MapRegion(size)
	if err != nil {
		return err
	}
	meta, err := sys.MapSparse(format.PrivateSize(size))
	if err != nil {
		return errors.Join(err, m.Unmap())
	}
	r := &region{Meta: *format.NewPrivateMeta(meta, size)}
	r.idle = make(format.Bitmap, len(r.Used))
	if size < h.Limits.Capacity {
		r.madeFor = want.leastShape().units
	}
	r.bind(h.Heap, m)
	h.mapped += size
	h.whenDropped(r, m.Data)

	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.Paged() {
		r.Backed.SetRange(0, r.NumUnits())
		h.grew(size)
	}
	h.setRegions(append(slices.Clone(h.allRegions()), r))
	return nil
}

func (h *private) metadataBytes() (sum int, err error) {
	for _, r := range h.allRegions() {
		resident, failure := sys.Resident(r.Bytes)
		sum, err = sum+resident, errors.Join(err, failure)
	}
	return sum, err
}

// trimRun is a huge page, which the kernel would have to split to release less.
func (h *private) trimRun() (grain, run int) { return h.grain(), max(format.MaxAlign, h.PageSize) }

// release also returns the pages of the units' entries. After an error, private pages are still backed.
func (h *private) release(r *region, from, to int) (bool, error) {
	released, err := r.mapping.Release(from<<format.UnitShift, (to-from)<<format.UnitShift)
	if released {
		for pages := range r.EntryPages(from, to, sys.PageSize) {
			err = errors.Join(err, sys.Discard(pages))
		}
	}
	return released, err
}

func (h *private) refuse(want request, cause error) (raw.Buffer, error) {
	if errors.Is(cause, errNoRoom) {
		cause = h.Limits.Full(want.size)
	}
	return raw.Buffer{}, cause
}

func (h *private) shutdown() (err error) {
	h.growMu.Lock()
	defer h.growMu.Unlock()
	h.stop()
	defer h.mu.Unlock()
	h.withheld.end()
	err = h.unmapMetadata()
	var leaked [][]byte
	for _, r := range h.allRegions() {
		h.cancelCleanup(r)
		own := h.leaksIn(r)
		leaked, err = append(leaked, own...), errors.Join(err, h.endRegion(r, own), sys.Unmap(r.Bytes))
	}
	return errors.Join(core.Leak(leaked), err)
}
