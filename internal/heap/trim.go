package heap

import (
	"errors"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/sys"
)

// trimRun bounds the units that Trim keeps from other peers at a time.
const trimRun = 512

// ReleaseIdle implements core.Allocator.
func (h *Heap) ReleaseIdle(pages bool) (freed bool, err error) {
	if err := h.lock(); err != nil {
		return false, err
	}
	_, err = h.peers.Recover()
	h.sweep()
	h.mu.Unlock()
	if err != nil {
		return false, err
	}
	return h.releaseUnused(pages)
}

// releaseUnused returns idle regions to the system, and vacant pages too if asked.
// It reports whether there were any.
func (h *Heap) releaseUnused(pages bool) (freed bool, err error) {
	freed, err = h.supply.unmapIdle()
	if !pages || err != nil {
		return freed, err
	}
	if err := h.lock(); err != nil {
		return false, err
	}
	defer h.mu.Unlock()
	for _, r := range h.allRegions() {
		released, failure := h.releaseVacant(r)
		freed, err = freed || released, errors.Join(err, failure)
	}
	return freed, err
}

// releaseVacant releases each whole page of r that is vacant and backed.
func (h *Heap) releaseVacant(r *region) (released bool, err error) {
	if !h.Paged() {
		return false, nil
	}
	page, end := format.UnitsFor(h.PageSize), len(r.Units)
	vacant := vacancies{r: r}
	for u := 0; ; {
		if u = vacant.run(r.Backed.NextSet(u, end)&^(page-1), shape{units: page, step: page}); u >= end {
			return released, nil
		}
		to := vacant.next(u, min(u+sys.RoundUp(trimRun, page), end), ^uint64(0)) &^ (page - 1)
		if to > u && r.Backed.NextSet(u, to) < to {
			ok, err := h.releaseRun(r, u, to)
			if err != nil {
				return released, err
			}
			released = released || ok
		}
		u = max(to, u+page)
	}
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
