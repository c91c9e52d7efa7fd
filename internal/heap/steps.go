package heap

import (
	"runtime"

	"github.com/mcapool/mcapool/internal/core"
)

// Work on the whole pool must not keep an Alloc waiting. What only reads the metadata is
// a walk, which needs no more than that it stays mapped. The rest is done in steps, each
// under a short hold of Heap.mu.

// sweepRun is how many units one step sweeps.
const sweepRun = 8

// beginWalk keeps all metadata mapped until endWalk. It comes after private.growMu and before h.mu.
func (h *Heap) beginWalk() error {
	h.walks.RLock()
	if h.Closed.Load() {
		h.walks.RUnlock()
		return core.ErrClosed
	}
	return nil
}

func (h *Heap) endWalk() { h.walks.RUnlock() }

// awaitWalks returns when the walks that have begun have ended.
func (h *Heap) awaitWalks() {
	h.walks.Lock()
	defer h.walks.Unlock()
}

// endStep lets go of h.mu. A sync.Mutex would let the caller take it again at once, until
// another had waited for a millisecond.
func (h *Heap) endStep() {
	h.mu.Unlock()
	if h.contenders.Load() > 0 {
		runtime.Gosched()
	}
}

// inSteps calls step under h.mu until it has passed the last unit of each region, or the
// pool is closed. Step returns where to go on.
func (h *Heap) inSteps(step func(r *region, from int) int) {
	for _, r := range h.allRegions() {
		for u, end := 0, 1; u < end; h.endStep() {
			if h.lock() != nil {
				return
			}
			if end = r.NumUnits(); r.Gone() {
				u = end
			} else {
				u = step(r, u)
			}
		}
	}
}

// sweepInSteps sweeps the units that are dirty now.
func (h *Heap) sweepInSteps() {
	h.flushCaches()
	h.inSteps(func(r *region, from int) int {
		from = r.Dirty.NextSet(from, r.NumUnits())
		to := min(from+sweepRun, r.NumUnits())
		if _, retired := h.sweepUnits(r, from, to); retired > 0 {
			h.wakeWaiters()
		}
		return to
	})
}

// recoverInSteps is a walk too, so that Finalize finds no recovery half done.
func (h *Heap) recoverInSteps() error {
	if err := h.beginWalk(); err != nil {
		return err
	}
	defer h.endWalk()
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.peers.RecoverInSteps(func() {
		h.endStep()
		h.mu.Lock()
	})
}
