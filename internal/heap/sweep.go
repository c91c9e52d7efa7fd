package heap

import (
	"errors"
	"slices"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/raw"
)

// maxRounds bounds how long a request competes with a busy pool before it is refused.
const maxRounds = 16

// sweep retires the dirty spans that are empty and offers those that have room.
// It returns whether any was dirty, and the bytes retired. The caller holds h.mu.
func (h *Heap) sweep() (found bool, retired int) {
	h.flushCaches()
	for _, r := range h.allRegions() {
		swept, bytes := h.sweepUnits(r, 0, r.NumUnits())
		found, retired = found || swept, retired+bytes
		slots := r.Slots()
		for i := range slots { // a peer may have stopped in the middle of a unit
			if u := slots[i].Sweeping.Load() - 1; u < uint64(r.NumUnits()) {
				retired += h.sweepSpan(r.SpanAt(int(u)))
			}
		}
	}
	if retired > 0 {
		h.wakeWaiters()
	}
	return found, retired
}

// sweepUnits is sweep for the units [from, to) of one region.
func (h *Heap) sweepUnits(r *region, from, to int) (found bool, retired int) {
	sweeping := &r.Header.Slots[h.slot].Sweeping
	for u := r.Dirty.NextSet(from, to); u < to; u = r.Dirty.NextSet(u+1, to) {
		found = true
		sweeping.Store(uint64(u + 1))
		r.Dirty.Clear(u)
		retired += h.sweepSpan(r.SpanAt(u))
	}
	if found {
		sweeping.Store(0)
	}
	return found, retired
}

// retire retires a span if it is empty, even if its blocks are cached.
func (h *Heap) retire(s format.Span) bool {
	if !s.Empty() {
		return false
	}
	h.flushCaches()
	return h.sweepSpan(s) > 0
}

// sweepSpan retires or offers one span, and returns the bytes retired.
func (h *Heap) sweepSpan(s format.Span) int {
	if !s.Open() {
		return 0 // its owner marks it dirty when it is published
	}
	var free, live bool
	for _, e := range s.Blocks() {
		w := e.Load()
		free, live = free || w.Available(), live || !w.Unused()
		if free && live {
			s.Offer()
			break
		}
	}
	if live {
		return 0
	}
	h.peers.BeginWork()
	defer h.peers.EndWork()
	if !s.MakeBusy(h.slot, s.Class(), s.Units()) {
		return 0
	}
	if !s.Retire() {
		h.wakeWaiters()
		return 0
	}
	return s.Units() << format.UnitShift
}

// lastResort is for a request that the heap could not grow for. Cause says why.
func (h *Heap) lastResort(want request, cause error, seen *[]*region) (raw.Buffer, error) {
	b, err := h.searchUntilQuiet(want)
	if !lacksRoom(err) {
		return b, err
	}
	if !errors.Is(err, errNoRoom) {
		cause = err
	}
	// What is idle may be in the wrong place: in regions too short for the
	// request, or in pages that a full file system counts against it.
	freed, err := h.releaseUnused(!errors.Is(cause, errNoRoom))
	if err != nil {
		return raw.Buffer{}, err
	}
	if freed || h.regions.Load() != seen { // another call may have unmapped them
		if b, cause = h.expand(want); errors.Is(cause, errNoRoom) {
			b, cause = h.searchUntilQuiet(want)
		}
	}
	if !lacksRoom(cause) {
		return b, cause
	}
	return h.supply.refuse(want, cause)
}

// searchUntilQuiet looks for room until a round passes in which nothing moved.
func (h *Heap) searchUntilQuiet(want request) (b raw.Buffer, err error) {
	if err := h.lock(); err != nil {
		return b, err
	}
	defer h.mu.Unlock()
	h.forgetIdle()
	for range maxRounds {
		before := h.peers.OthersWork() + h.offersOf(want.class)
		swept, _ := h.sweep()
		if b, err = h.placeAnywhere(want); !lacksRoom(err) {
			return b, err
		}
		recovered, recoverErr := h.peers.Recover()
		if recoverErr != nil {
			return b, recoverErr
		}
		h.peers.AwaitOthers()
		if !swept && !recovered && !h.anyDirty() && h.peers.OthersWork()+h.offersOf(want.class) == before {
			break
		}
	}
	// A small buffer in any block that holds it wastes less than a refusal does.
	for c := want.own; c < format.ClassOf(format.LargeSize); c++ {
		if b, ok := h.takeOffered(c, want); ok {
			return b, nil
		}
	}
	return b, err
}

func (h *Heap) anyDirty() bool {
	return slices.ContainsFunc(h.allRegions(), func(r *region) bool {
		end := r.NumUnits()
		return r.Dirty.NextSet(0, end) < end
	})
}

// offersOf changes whenever a span of the class is put on offer.
func (h *Heap) offersOf(c format.Class) (sum uint64) {
	for _, r := range h.allRegions() {
		sum += r.Header.Offers[c].Load()
	}
	return sum
}

// placeAnywhere tries every shape of span that would serve. A failure to commit
// says more than errNoRoom does, so that is the error that it keeps.
func (h *Heap) placeAnywhere(want request) (raw.Buffer, error) {
	b, err := h.reuse(want)
	tryOn := func(form shape, on constraints) {
		if !lacksRoom(err) {
			return
		}
		var failure error
		if b, failure = h.placeIn(form, want, on); !errors.Is(failure, errNoRoom) {
			err = failure
		}
	}
	try := func(form shape) {
		tryOn(form, onGrid|backedOnly)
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
	if want.class.Small() && !errors.Is(err, errNoRoom) {
		try(newRequest(4096, want.align).leastShape())
	}
	return b, err
}
