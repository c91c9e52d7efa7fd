package heap

import (
	"errors"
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

const (
	// A paged region costs only address space.
	pagedRegion = 1 << 30
	// Other regions are backed, and often pinned under a memlock limit of 8 MiB,
	// so they start small and grow with the heap.
	firstRegion   = 1 << 20
	largestRegion = 256 << 20
)

// private is the supply of a heap that maps regions as it needs them.
type private struct {
	*Heap

	// growMu comes before Heap.mu, and is held while the source is called, which may
	// take long. It guards mapped.
	growMu sync.Mutex
	mapped int
}

// NewPrivate returns an empty heap, which releases pages that stay unused for
// releaseAfter, unless that is 0.
func NewPrivate(pool *core.Pool, releaseAfter time.Duration) *Heap {
	h := newHeap(pool)
	supply := &private{Heap: h}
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
	if _, err := h.unmapIdleLocked(); err != nil {
		return err
	}
	room := format.MaxRegion
	if h.Limits.Capacity > 0 {
		room = min(room, h.Limits.Capacity-h.mapped)
	}
	best := sys.RoundUp(want.bestShape().units<<format.UnitShift, h.grain())
	least := sys.RoundUp(want.size, h.grain())
	if least > room {
		return h.atCapacity(want.size)
	}
	return h.mapRegion(min(h.regionSize(best), room), least)
}

func (h *private) regionSize(need int) int {
	if h.Paged() {
		if h.Limits.Capacity > 0 {
			return h.Limits.Capacity // in one piece, so that any mix of sizes fits
		}
		return max(pagedRegion, 2*need) // with room for Realloc
	}
	size := min(max(h.mapped/2, firstRegion), largestRegion)
	// What a large block left of a region would be too little to use.
	if need > size/4 {
		return need
	}
	return sys.RoundUp(size, h.grain())
}

// mapRegion adds a region of size bytes, or of less down to need if the source
// is short. The caller holds h.growMu.
func (h *private) mapRegion(size, need int) error {
	m, err := h.MapRegion(size)
	for errors.Is(err, mpool.ErrNoMemory) && size > need {
		size = max(sys.RoundUp(size/2, h.grain()), need)
		m, err = h.MapRegion(size)
	}
	if err != nil {
		return err
	}
	meta, err := sys.MapSparse(format.PrivateSize(size))
	if err != nil {
		return errors.Join(err, m.Unmap())
	}
	r := &region{Meta: *format.NewPrivateMeta(meta, size)}
	r.idle = make(format.Bitmap, len(r.Used))
	r.bind(h.Heap, m)
	h.mapped += size

	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.Paged() {
		r.Backed.SetRange(0, len(r.Units))
		h.grew(size)
	}
	regions := append(slices.Clone(h.allRegions()), r)
	h.regions.Store(&regions)
	return nil
}

// yieldIdle unmaps the idle regions for another pool's sake. It passes if
// the heap is growing, since that may be waiting for the other pool in the same way.
func (h *private) yieldIdle() (bool, error) {
	if !h.growMu.TryLock() {
		return false, nil
	}
	defer h.growMu.Unlock()
	if h.Closed.Load() {
		return false, nil
	}
	h.mu.Lock()
	h.sweep()
	h.mu.Unlock()
	freed, err := h.unmapIdleLocked()
	if errors.Is(err, core.ErrClosed) {
		err = nil
	}
	return freed, err
}

func (h *private) unmapIdle() (bool, error) {
	h.growMu.Lock()
	defer h.growMu.Unlock()
	return h.unmapIdleLocked()
}

func (h *private) unmapIdleLocked() (bool, error) {
	if err := h.lock(); err != nil {
		return false, err
	}
	var idle, kept []*region
	for _, r := range h.allRegions() {
		if r.lost() {
			h.sweepUnits(r, 0, len(r.Units))
		}
		if n := len(r.Units); r.Used.NextSet(0, n) < n || r.mapping.Registered() {
			kept = append(kept, r)
			continue
		}
		idle = append(idle, r)
		h.cacheMu.Lock() // see retireLost
		r.Disown()
		h.cacheMu.Unlock()
		h.committed -= r.Backed.Count(0, len(r.Units)) << format.UnitShift
	}
	if len(idle) > 0 {
		h.regions.Store(&kept)
		h.dropCaches()
	}
	h.mu.Unlock()

	var errs []error
	for _, r := range idle {
		h.mapped -= r.Size()
		errs = append(errs, r.unmap())
	}
	return len(idle) > 0, errors.Join(errs...)
}

// unmap ends a private region that nobody can reach any more.
func (r *region) unmap() error {
	r.Keys.Store(nil)
	return errors.Join(r.mapping.Unmap(), sys.Unmap(r.Bytes))
}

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
	var leaked [][]byte
	for _, r := range h.allRegions() {
		own := h.leaksIn(r)
		leaked, err = append(leaked, own...), errors.Join(err, h.endRegion(r, own), sys.Unmap(r.Bytes))
	}
	return errors.Join(core.Leak(leaked), err)
}
