package heap

import (
	"errors"
	"unsafe"

	"github.com/mcapool/mcapool/internal/sys"
)

// trimRun bounds the units that Trim keeps from other peers at a time.
const trimRun = 512

// Trim implements mpool.TrimPool.
func (h *Heap) Trim() error {
	evictErr := h.pins.Trim()
	_, err := h.trim(true)
	h.invalidatePunched() // or a cache would keep the old pages in memory
	return errors.Join(evictErr, err)
}

func (h *Heap) trim(pages bool) (freed bool, err error) {
	if err := h.lock(); err != nil {
		return false, err
	}
	_, err = h.reap()
	h.sweep()
	h.mu.Unlock()
	if err != nil {
		return false, err
	}
	return h.giveBack(pages)
}

// giveBack returns idle regions to the system, and vacant pages too if asked.
// It reports whether there were any.
func (h *Heap) giveBack(pages bool) (freed bool, err error) {
	if h.supply != nil {
		h.growMu.Lock()
		freed, err = h.unmapIdle()
		h.growMu.Unlock()
	}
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
	if !r.Paged {
		return false, nil
	}
	page, end := unitsFor(r.PageSize), len(r.units)
	vacant := vacancies{r: r}
	for u := 0; ; {
		if u = vacant.run(r.backed.nextSet(u, end)&^(page-1), shape{units: page, step: page}); u >= end {
			return released, nil
		}
		to := vacant.next(u, min(u+sys.RoundUp(trimRun, page), end), ^uint64(0)) &^ (page - 1)
		if to > u && r.backed.nextSet(u, to) < to {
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
	h.beginWork()
	defer h.endWork()
	s, _, ok := r.claim(h.peer, from, to-from)
	if !ok {
		return false, nil
	}
	// If this peer dies, a clear bit costs a needless commit; a set one, SIGBUS.
	var was [][2]int
	for u := r.backed.nextSet(from, to); u < to; u = r.backed.nextSet(u, to) {
		was = append(was, [2]int{u, r.backed.nextClear(u, to)})
		u = was[len(was)-1][1]
	}
	r.backed.clearRange(from, to)
	released, err := r.release(from<<unitShift, (to-from)<<unitShift)
	for _, run := range was {
		// A failure may have punched part of a file, while private pages are backed either way.
		if released || err != nil && h.segment != nil {
			h.committed = max(h.committed-(run[1]-run[0])<<unitShift, 0)
		} else {
			r.backed.setRange(run[0], run[1])
		}
	}
	if released && h.segment == nil {
		err = r.releaseEntries(from, to)
	}
	s.release()
	if released {
		h.announce()
	}
	return released, err
}

// releaseEntries returns the pages that hold the entries of a private region's
// units, which are up to a quarter of their size.
func (r *region) releaseEntries(from, to int) (err error) {
	for _, t := range [...]int{mediumTable, smallTable} {
		at := func(u int) int { return r.layout.tables[t] + u<<tableShift[t]*int(unsafe.Sizeof(entry{})) }
		if first, last := sys.RoundUp(at(from), sys.PageSize), at(to)&^(sys.PageSize-1); first < last {
			err = errors.Join(err, sys.Discard(r.meta[first:last]))
		}
	}
	return err
}

// releaseUnmarked releases the pages of owned units that are not marked as
// backed, but may be: a commit failed halfway, or a peer died in one or in Trim.
// Nothing else would ever give them back.
func (r *region) releaseUnmarked(from, to int) {
	for from = r.backed.nextClear(from, to); from < to && r.Paged; from = r.backed.nextClear(from, to) {
		end := r.backed.nextSet(from, to)
		if first, last := sys.RoundUp(from<<unitShift, r.PageSize), end<<unitShift&^(r.PageSize-1); first < last {
			_, _ = r.release(first, last-first) // pages that stay are used by the next span here
		}
		from = end
	}
}

// noteGeneration keeps region.newest from falling behind a closed block, even
// when generations wrap round.
func (r *region) noteGeneration(w blockWord) {
	if w &^= 1<<generationShift - 1; int64(w-r.newest) > 0 {
		r.newest = w
	}
}
