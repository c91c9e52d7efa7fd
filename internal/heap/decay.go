package heap

import (
	"time"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/proc"
)

// Small blocks that are freed at random empty no page until nearly all are gone,
// so a shift to large ones commits twice the live bytes for a while. Decay gives
// the surplus back: each period it sweeps, and releases the units that were
// vacant one period ago and have not been in a span since.

const (
	// decayFloor is the committed size under which a heap keeps no timer.
	decayFloor = 8 << 20
	// One part in decaySlack of the committed pages may stay vacant.
	decaySlack = 16
	// decayRun is how many units are swept or released under one hold of Heap.mu.
	decayRun = 32
)

// decay is guarded by Heap.mu.
type decay struct {
	period time.Duration // 0 for never
	due    bool          // the timer is set or about to be, or its function is running
	timer  *time.Timer
}

func (h *Heap) scheduleDecay() {
	if h.decay.due || h.decay.period <= 0 || h.committed <= decayFloor {
		return
	}
	h.decay.due = true
	proc.Go(func() { // the timer may outlast the caller's bubble
		if h.lock() == nil {
			defer h.mu.Unlock()
			h.decay.timer = time.AfterFunc(h.decay.period, h.runDecay)
		}
	})
}

func (h *Heap) runDecay() {
	h.flushCaches()
	for _, r := range h.allRegions() {
		for u, more := 0, h.Paged(); more; {
			u, more = h.releaseIdle(r, u)
		}
		for u, more := 0, h.Paged(); more; {
			u, more = h.sweepSome(r, u)
		}
	}
	if h.lock() != nil {
		return
	}
	defer h.mu.Unlock()
	h.markIdle()
	h.decay.due = false
	h.scheduleDecay()
}

// markIdle notes the vacant units, if they are more than a steady load leaves.
// Releasing those would only trade a little memory for page faults.
func (h *Heap) markIdle() {
	vacant := 0
	for _, r := range h.allRegions() {
		for i := 0; i < len(r.idle) && h.Paged(); i++ {
			r.idle[i].Store(r.Backed[i].Load() &^ r.Used[i].Load())
		}
		vacant += r.idle.Count(0, len(r.Units)) << format.UnitShift
	}
	if vacant <= h.committed/decaySlack {
		h.forgetIdle()
	}
}

// forgetIdle lets searches for backed units see all of them again.
func (h *Heap) forgetIdle() {
	for _, r := range h.allRegions() {
		if end := len(r.Units); r.idle != nil && r.idle.NextSet(0, end) < end {
			r.idle.ClearRange(0, end)
			r.Header.Releases.Advance()
		}
	}
}

// sweepSome sweeps the next few dirty units, and returns where it stopped.
func (h *Heap) sweepSome(r *region, from int) (to int, more bool) {
	if h.lock() != nil {
		return 0, false
	}
	defer h.mu.Unlock()
	end := len(r.Units)
	if r.Gone() {
		return end, false
	}
	from = r.Dirty.NextSet(from, end)
	to = min(from+decayRun, end)
	if _, retired := h.sweepUnits(r, from, to); retired > 0 {
		h.wakeWaiters()
	}
	return to, to < end
}

// releaseIdle releases the next run of idle units, and returns where it ends.
func (h *Heap) releaseIdle(r *region, from int) (to int, more bool) {
	if h.lock() != nil {
		return 0, false
	}
	defer h.mu.Unlock()
	end, page := len(r.Units), format.UnitsFor(h.PageSize)
	if from = r.idle.NextSet(from, end); from == end || r.Gone() {
		return end, false
	}
	to = r.idle.NextClear(from, min(from+max(decayRun, 2*page), end))
	if first, last := (from+page-1)&^(page-1), to&^(page-1); first < last {
		_, _ = h.releaseRun(r, first, last) // the pages stay, and Trim reports why
	}
	return to, true
}
