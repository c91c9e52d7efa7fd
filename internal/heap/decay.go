package heap

import (
	"time"
	"weak"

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
			heap := weak.Make(h) // the timer must not keep a pool that is dropped
			h.decay.timer = time.AfterFunc(h.decay.period, func() {
				if h := heap.Value(); h != nil {
					h.runDecay()
				}
			})
		}
	})
}

func (h *Heap) runDecay() {
	h.inSteps(h.releaseIdle)
	h.sweepInSteps()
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
		vacant += r.idle.Count(0, r.NumUnits()) << format.UnitShift
	}
	if vacant <= h.committed/decaySlack {
		h.forgetIdle()
	}
}

// forgetIdle lets searches for backed units see all of them again.
func (h *Heap) forgetIdle() {
	for _, r := range h.allRegions() {
		if end := r.NumUnits(); r.idle != nil && r.idle.NextSet(0, end) < end {
			r.idle.ClearRange(0, end)
			r.Header.Releases.Advance()
		}
	}
}

// releaseIdle releases the next idle units, and returns where it stopped.
func (h *Heap) releaseIdle(r *region, from int) int {
	// After an error the pages stay, and Trim reports why.
	next, _, _ := h.releaseAround(r, r.idle.NextSet(from, r.NumUnits()), func(at int) uint64 { return r.idle[at>>6].Load() })
	return next
}
