package heap

import (
	"errors"
	"slices"

	"github.com/mcapool/mcapool/internal/raw"
)

// maxRounds bounds how long a request competes with a busy pool before it is refused.
const maxRounds = 16

// sweep retires the dirty spans that are empty and offers those that have room.
// It returns whether any was dirty, and the bytes retired. The caller holds h.mu.
func (h *Heap) sweep() (found bool, retired int) {
	for _, r := range h.allRegions() {
		swept, bytes := h.sweepUnits(r, 0, len(r.units))
		found, retired = found || swept, retired+bytes
	}
	if h.segment != nil {
		r := h.shared()
		for i := range r.slots() {
			if u := r.header.slots[i].sweeping.load() - 1; u < uint64(len(r.units)) {
				retired += h.tidy(r.spanAt(int(u)))
			}
		}
	}
	if retired > 0 {
		h.announce()
	}
	return found, retired
}

// sweepUnits is sweep for the units [from, to) of one region.
func (h *Heap) sweepUnits(r *region, from, to int) (found bool, retired int) {
	sweeping := &r.header.slots[h.peer].sweeping
	for u := r.dirty.nextSet(from, to); u < to; u = r.dirty.nextSet(u+1, to) {
		found = true
		sweeping.store(uint64(u + 1))
		r.dirty.clear(u)
		retired += h.tidy(r.spanAt(u))
	}
	if found {
		sweeping.store(0)
	}
	return found, retired
}

// tidy retires or offers one span, and returns the bytes retired.
func (h *Heap) tidy(s span) int {
	if !s.open() {
		return 0 // its owner marks it dirty when it is published
	}
	var free, live bool
	for _, e := range s.blocks() {
		w := e.load()
		free, live = free || w.state() == blockFree, live || w.live()
		if free && live {
			s.offer()
			break
		}
	}
	if live {
		return 0
	}
	h.beginWork()
	defer h.endWork()
	if !s.occupy(h.peer, s.class(), s.units()) {
		return 0
	}
	if !s.retire() {
		h.announce()
		return 0
	}
	return s.units() << unitShift
}

// squeeze is the last resort. Cause says why the heap could not grow.
func (h *Heap) squeeze(want request, cause error) (raw.Buffer, error) {
	b, err := h.scavenge(want)
	if !lacksRoom(err) {
		return b, err
	}
	if !errors.Is(err, errNoRoom) {
		cause = err
	}
	// What is idle may be in the wrong place: in regions too short for the
	// request, or in pages that a full file system counts against it.
	if pages := !errors.Is(cause, errNoRoom); pages || h.supply != nil {
		freed, err := h.giveBack(pages)
		if err != nil {
			return raw.Buffer{}, err
		}
		if freed {
			if b, cause = h.expand(want); errors.Is(cause, errNoRoom) {
				b, cause = h.scavenge(want)
			}
		}
	}
	if lacksRoom(cause) && h.expireOrphans(want, cause) {
		if b, err = h.scavenge(want); !lacksRoom(err) {
			return b, err
		}
	}
	return b, h.refuse(want.size, cause)
}

// scavenge looks for room until a round passes in which nothing moved.
func (h *Heap) scavenge(want request) (b raw.Buffer, err error) {
	if err := h.lock(); err != nil {
		return b, err
	}
	defer h.mu.Unlock()
	h.forgetIdle()
	for range maxRounds {
		before := h.othersWork() + h.offersOf(want.class)
		swept, _ := h.sweep()
		if b, err = h.placeAnyhow(want); !lacksRoom(err) {
			return b, err
		}
		reaped, reapErr := h.reap()
		if reapErr != nil {
			return b, reapErr
		}
		h.awaitOthers()
		if !swept && !reaped && !h.anyDirty() && h.othersWork()+h.offersOf(want.class) == before {
			break
		}
	}
	// A small buffer in a larger block wastes less than a refusal does.
	for c := want.class + 1; c < classOf(largeSize); c++ {
		if b, ok := h.poach(c, want); ok {
			return b, nil
		}
	}
	return b, err
}

func (h *Heap) anyDirty() bool {
	return slices.ContainsFunc(h.allRegions(), func(r *region) bool { return r.dirty.nextSet(0, len(r.units)) < len(r.units) })
}

// offersOf changes whenever a span of the class is put on offer.
func (h *Heap) offersOf(c class) (sum uint64) {
	for _, r := range h.allRegions() {
		sum += r.header.offers[c].load()
	}
	return sum
}

// placeAnyhow tries every shape of span that would serve. A failure to commit
// says more than errNoRoom does, so that is the error that it keeps.
func (h *Heap) placeAnyhow(want request) (raw.Buffer, error) {
	b, err := h.reuse(want)
	tryOn := func(form shape, on terms) {
		if !lacksRoom(err) {
			return
		}
		var failure error
		if b, failure = h.placeIn(form, want, on); !errors.Is(failure, errNoRoom) {
			err = failure
		}
	}
	try := func(form shape) {
		tryOn(form, orderly|backedOnly)
		tryOn(form, 0)
		if !errors.Is(err, errNoRoom) { // no pages are to be had, so any that are backed will do
			tryOn(form, backedOnly)
		}
	}
	best, least := want.bestShape(), want.leastShape()
	try(best)
	if least != best {
		try(least)
	}
	// The large table is always backed, so committed pages still serve small
	// buffers when the file system has no room for more entries.
	if classes[want.class].table != largeTable && !errors.Is(err, errNoRoom) {
		try(newRequest(4096, want.align).leastShape())
	}
	return b, err
}
