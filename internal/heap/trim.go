package heap

import (
	"errors"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/sys"
)

// ReleaseIdle implements core.Allocator.
func (h *Heap) ReleaseIdle(pages bool) (freed bool, err error) {
	if err := h.recoverInSteps(); err != nil {
		return false, err
	}
	h.sweepInSteps()
	if freed, err = h.releaseUnused(pages); err != nil || !pages {
		return freed, err
	}
	return freed, h.supply.unmapRetired()
}

// releaseUnused returns idle regions to the system, and vacant pages too if asked.
// It reports whether there were any.
func (h *Heap) releaseUnused(pages bool) (freed bool, err error) {
	// The pages go first: while the kernel unmaps a region that has many, the heap cannot grow.
	if pages && h.Paged() {
		freed, err = h.releaseVacant()
	}
	unmapped, unmapErr := h.supply.unmapIdle()
	return freed || unmapped, errors.Join(err, unmapErr)
}

// releaseVacant releases each whole page that is vacant and backed.
func (h *Heap) releaseVacant() (released bool, err error) {
	h.inSteps(func(r *region, from int) int {
		first := format.FirstBit(from, r.NumUnits(), func(at int) uint64 { return r.Backed[at>>6].Load() &^ r.Used[at>>6].Load() })
		next, ok, failure := h.releaseAround(r, first, func(at int) uint64 { return ^r.Used[at>>6].Load() })
		if released = released || ok; failure != nil {
			err, next = errors.Join(err, failure), r.NumUnits()
		}
		return next
	})
	return released, err
}

// releaseAround releases the chosen units of the trim run that has unit u, and
// returns the end of that run. Chosen is a bitmap, as format.FirstBit takes one.
func (h *Heap) releaseAround(r *region, u int, chosen func(at int) uint64) (end int, released bool, err error) {
	if u == r.NumUnits() {
		return u, false, nil
	}
	grain, run := h.supply.trimRun()
	grain, run = format.UnitsFor(grain), format.UnitsFor(run)
	u &^= run - 1
	for end = min(u+run, r.NumUnits()); u < end && err == nil; {
		from := sys.RoundUp(format.FirstBit(u, end, chosen), grain)
		u = format.FirstBit(from, end, func(at int) uint64 { return ^chosen(at) })
		if to := u &^ (grain - 1); from < to && r.Backed.NextSet(from, to) < to {
			var ok bool
			ok, err = h.releaseRun(r, from, to)
			released = released || ok
		}
	}
	return end, released, err
}

// releaseRun claims the units first, so that it cannot punch a hole in a span
// that another peer has just opened.
func (h *Heap) releaseRun(r *region, from, to int) (bool, error) {
	h.peers.BeginWork()
	defer h.peers.EndWork()
	s, _, ok := r.Claim(h.slot, from, to-from)
	if !ok {
		return false, nil
	}
	// If this peer dies, a clear bit costs a needless commit; a set one, SIGBUS.
	var was [][2]int
	for u := r.Backed.NextSet(from, to); u < to; u = r.Backed.NextSet(u, to) {
		was = append(was, [2]int{u, r.Backed.NextClear(u, to)})
		u = was[len(was)-1][1]
	}
	r.Backed.ClearRange(from, to)
	released, err := h.supply.release(r, from, to)
	for _, run := range was {
		if released {
			h.committed = max(h.committed-(run[1]-run[0])<<format.UnitShift, 0)
		} else {
			r.Backed.SetRange(run[0], run[1])
		}
	}
	if released && err == nil {
		r.Touched.ClearRange(from, to)
	}
	s.Unclaim()
	if released {
		h.wakeWaiters()
	}
	return released, err
}

// releaseUnmarked releases the pages of owned units that are not marked as
// backed, but may be: a commit failed halfway, or a peer died in one or in Trim.
// Nothing else would ever give them back.
func (h *Heap) releaseUnmarked(r *region, from, to int) {
	page := format.UnitsFor(h.PageSize)
	for from = r.Backed.NextClear(from, to); from < to && h.Paged(); from = r.Backed.NextClear(from, to) {
		end := r.Backed.NextSet(from, to)
		if first, last := sys.RoundUp(from, page), end&^(page-1); first < last {
			_, _ = h.supply.release(r, first, last) // pages that stay are used by the next span here
		}
		from = end
	}
}
