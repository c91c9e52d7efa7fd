package heap

import (
	"errors"

	"github.com/mcapool/mcapool/internal/sys"
)

// trimRun bounds the units that Trim keeps from other peers at a time.
const trimRun = 512

// Trim implements mpool.TrimPool.
func (h *Heap) Trim() error {
	h.pins.Trim()
	_, err := h.trim(allPages)
	return err
}

func (h *Heap) trim(pages pageChoice) (freed bool, err error) {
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

// pageChoice says which vacant pages to release.
type pageChoice int

const (
	noPages pageChoice = iota
	backedPages
	// allPages includes those that a peer committed and died before marking.
	allPages
)

// giveBack returns idle regions and vacant pages to the system. It reports
// whether there were any.
func (h *Heap) giveBack(pages pageChoice) (freed bool, err error) {
	if h.supply != nil {
		h.growMu.Lock()
		freed, err = h.unmapIdle()
		h.growMu.Unlock()
	}
	if pages == noPages || err != nil {
		return freed, err
	}
	if err := h.lock(); err != nil {
		return false, err
	}
	defer h.mu.Unlock()
	for _, r := range h.allRegions() {
		released, failure := h.releaseVacant(r, pages == allPages && h.segment != nil)
		freed, err = freed || released, errors.Join(err, failure)
	}
	return freed, err
}

// releaseVacant releases each whole page of r that is vacant and, unless all is
// set, marked as backed.
func (h *Heap) releaseVacant(r *region, all bool) (released bool, err error) {
	if !r.Paged {
		return false, nil
	}
	page, end := unitsFor(r.PageSize), len(r.units)
	vacant := vacancies{r: r}
	for u := 0; ; {
		if !all {
			u = r.backed.nextSet(u, end) &^ (page - 1)
		}
		if u = vacant.run(u, shape{units: page, step: page}); u >= end {
			return released, nil
		}
		to := vacant.next(u, min(u+sys.RoundUp(trimRun, page), end), ^uint64(0)) &^ (page - 1)
		if to > u && (all || r.backed.nextSet(u, to) < to) {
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
	released, err := r.Backing.Release(from<<unitShift, (to-from)<<unitShift)
	for _, run := range was {
		if released || err != nil {
			h.committed = max(h.committed-(run[1]-run[0])<<unitShift, 0)
		} else {
			r.backed.setRange(run[0], run[1])
		}
	}
	s.release()
	if released {
		h.announce()
	}
	return released, err
}
