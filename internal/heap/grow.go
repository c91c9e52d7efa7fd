package heap

import (
	"errors"
	"slices"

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

// grow adds a region for want, unless the regions are no longer those seen.
func (h *Heap) grow(want request, seen *[]*region) error {
	h.growMu.Lock()
	defer h.growMu.Unlock()
	if h.closed.Load() {
		return ErrClosed
	}
	if h.regions.Load() != seen {
		return nil
	}
	// An idle region was too short. Keeping it would let ever larger requests pile them up.
	if _, err := h.unmapIdle(); err != nil {
		return err
	}
	room := MaxRegion
	if h.limits.Capacity > 0 {
		room = min(room, h.limits.Capacity-h.mapped)
	}
	best := sys.RoundUp(want.bestShape().units<<unitShift, h.supply.Grain())
	least := sys.RoundUp(want.size, h.supply.Grain())
	if least > room {
		return h.atCapacity(want.size)
	}
	return h.mapRegion(min(h.regionSize(best), room), least)
}

func (h *Heap) regionSize(need int) int {
	if h.supply.Paged() {
		if h.limits.Capacity > 0 {
			return h.limits.Capacity // in one piece, so that any mix of sizes fits
		}
		return max(pagedRegion, 2*need) // with room for Realloc
	}
	size := min(max(h.mapped/2, firstRegion), largestRegion)
	// What a large block left of a region would be too little to use.
	if need > size/4 {
		return need
	}
	return sys.RoundUp(size, h.supply.Grain())
}

// mapRegion adds a region of size bytes, or of less down to need if the supply
// is short. The caller holds h.growMu.
func (h *Heap) mapRegion(size, need int) error {
	m, err := h.supply.Map(size)
	for errors.Is(err, mpool.ErrNoMemory) && size > need {
		size = max(sys.RoundUp(size/2, h.supply.Grain()), need)
		m, err = h.supply.Map(size)
	}
	if err != nil {
		return err
	}
	meta, err := sys.MapSparse(layoutOf(size).private)
	if err != nil {
		return errors.Join(err, m.Backing.Unmap())
	}
	r := newRegion(meta, size)
	r.idle = make(bitmap, len(r.used))
	r.bind(h, m)
	r.header.slots[0].pid.store(1) // the one peer
	r.header.slotsUsed.store(1)
	h.mapped += size

	h.mu.Lock()
	defer h.mu.Unlock()
	if !m.Paged {
		r.backed.setRange(0, len(r.units))
		h.grew(size)
	}
	regions := append(slices.Clone(h.allRegions()), r)
	h.regions.Store(&regions)
	return nil
}

// YieldIdle unmaps a private heap's idle regions for another pool's sake. It passes if
// the heap is growing, since that may be waiting for the other pool in the same way.
func YieldIdle(h *Heap) (bool, error) {
	if !h.growMu.TryLock() {
		return false, nil
	}
	defer h.growMu.Unlock()
	if h.closed.Load() {
		return false, nil
	}
	h.mu.Lock()
	h.sweep()
	h.mu.Unlock()
	freed, err := h.unmapIdle()
	if errors.Is(err, ErrClosed) {
		err = nil
	}
	return freed, err
}

// unmapIdle unmaps the regions that have no span, and reports whether there were
// any. The caller holds h.growMu.
func (h *Heap) unmapIdle() (bool, error) {
	if err := h.lock(); err != nil {
		return false, err
	}
	var idle, kept []*region
	for _, r := range h.allRegions() {
		if r.lost() {
			h.sweepUnits(r, 0, len(r.units))
		}
		if n := len(r.units); r.used.nextSet(0, n) < n || r.Backing.Registered() {
			kept = append(kept, r)
			continue
		}
		idle = append(idle, r)
		h.cacheMu.Lock() // see retireLost
		r.Disown()
		h.cacheMu.Unlock()
		h.committed -= r.backed.count(0, len(r.units)) << unitShift
	}
	if len(idle) > 0 {
		h.regions.Store(&kept)
		h.dropCaches()
	}
	h.mu.Unlock()

	var errs []error
	for _, r := range idle {
		h.mapped -= r.size()
		errs = append(errs, r.unmap())
	}
	return len(idle) > 0, errors.Join(errs...)
}

// unmap ends a private region that nobody can reach any more.
func (r *region) unmap() error {
	r.Origin.Keys.Store(nil)
	return errors.Join(r.Backing.Unmap(), sys.Unmap(r.meta))
}
