package heap

import (
	"errors"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/sys"
)

// An idle region has no block, so its data can be unmapped at once. A hint or a call in
// progress may still reach its metadata, and making sure that none does stops the
// world. So the region is only retired: its metadata loses its pages and reads as zeros,
// which match no hint. The list of them keeps each region alive, as hints do not. It is
// unmapped by Trim, or when its addresses are needed.

// maxRetired is how many retired regions are worth stopping the world for.
const maxRetired = 64

// yieldIdle unmaps the idle regions for another pool's sake. It passes if
// the heap is growing, since that may be waiting for the other pool in the same way.
func (h *private) yieldIdle() (bool, error) {
	if !h.growMu.TryLock() {
		return false, nil
	}
	defer h.growMu.Unlock()
	h.sweepInSteps()
	freed, err := h.retireIdle()
	if errors.Is(err, core.ErrClosed) {
		err = nil
	}
	return freed, err
}

func (h *private) unmapIdle() (bool, error) {
	h.growMu.Lock()
	defer h.growMu.Unlock()
	return h.retireIdle()
}

// retireIdle reports whether any region was idle. The caller holds h.growMu.
func (h *private) retireIdle() (bool, error) {
	idle, err := h.removeIdle()
	locked := false // before Linux 5.18, mlockall keeps the pages
	for _, r := range idle {
		h.mapped -= r.Size()
		h.retired = append(h.retired, r)
		h.whenDropped(r, nil)
		r.Keys.Store(nil)
		err = errors.Join(err, r.mapping.Unmap())
		locked = sys.Discard(r.Bytes) != nil || locked
	}
	if locked || len(h.retired) >= maxRetired {
		err = errors.Join(err, h.unmapRetiredUnlessWalked())
	}
	return len(idle) > 0, err
}

// unused reports whether r can be unmapped. The caller holds Heap.mu.
func (r *region) unused() bool {
	return r.Used.NextSet(0, r.NumUnits()) == r.NumUnits() && !r.mapping.Registered()
}

// removeIdle takes the regions that have no span out of the heap.
func (h *private) removeIdle() (idle []*region, err error) {
	if err := h.lock(); err != nil {
		return nil, err
	}
	defer h.mu.Unlock()
	var kept []*region
	for _, r := range h.allRegions() {
		if r.lost() {
			h.sweepUnits(r, 0, r.NumUnits())
		}
		if !r.unused() {
			kept = append(kept, r)
			continue
		}
		idle = append(idle, r)
		h.cacheMu.Lock() // see retireLost
		r.Disown()
		h.cacheMu.Unlock()
		h.committed -= r.Backed.Count(0, r.NumUnits()) << format.UnitShift
	}
	if len(idle) > 0 {
		h.setRegions(kept)
	}
	return idle, nil
}

func (h *private) unmapRetired() error {
	h.growMu.Lock()
	defer h.growMu.Unlock()
	return h.unmapRetiredUnlessWalked()
}

// unmapRetiredUnlessWalked leaves them for another time rather than keep an Alloc waiting.
func (h *private) unmapRetiredUnlessWalked() error {
	if len(h.retired) == 0 || !h.walks.TryLock() {
		return nil
	}
	h.walks.Unlock() // a walk that starts now does not see them
	return h.quiesceAndUnmap()
}

// quiesceAndUnmap is for a caller that holds h.growMu, and knows that no walk is in a retired region.
func (h *private) quiesceAndUnmap() error {
	if err := h.lock(); err != nil {
		return err
	}
	h.dropCaches()
	h.mu.Unlock()
	h.withheld.await()
	return h.unmapMetadata()
}

// unmapMetadata ends the retired regions, which nothing reaches any more.
func (h *private) unmapMetadata() (err error) {
	for _, r := range h.retired {
		h.cancelCleanup(r)
		err = errors.Join(err, sys.Unmap(r.Bytes))
	}
	h.retired = nil
	return err
}
