package heap

import (
	"errors"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys"
)

// Sweeping before every growth would have Ps retire each other's cached spans in
// turn, and never sweeping would leave freed memory in the class that freed it.
// So a sweep that finds little earns an allowance to grow without one.
const (
	minAllowance = 2 << 20
	minYield     = 4 << 20
)

// expand serves a request from a new span, growing the heap if it may.
func (h *Heap) expand(want request) (raw.Buffer, error) {
	// A new region may have room for the least shape only.
	for place := h.placeThriftily; ; place = h.placeAnyhow {
		if err := h.lock(); err != nil {
			return raw.Buffer{}, err
		}
		regions := h.regions.Load()
		b, err := place(want)
		h.mu.Unlock()
		if !errors.Is(err, errNoRoom) || h.supply == nil {
			return b, err
		}
		if err := h.grow(want, regions); err != nil {
			return raw.Buffer{}, err
		}
	}
}

// placeThriftily prefers pages that are committed already.
func (h *Heap) placeThriftily(want request) (raw.Buffer, error) {
	best := want.bestShape()
	b, err := h.placeIn(best, want, orderly|backedOnly)
	if errors.Is(err, errNoRoom) && best.units<<unitShift > h.allowance {
		if _, yield := h.sweep(); yield < max(minYield, h.committed/16) {
			h.allowance = max(minAllowance, h.committed/32)
		}
		if b, err = h.reuse(want); errors.Is(err, errNoRoom) {
			b, err = h.placeIn(best, want, orderly|backedOnly)
		}
	}
	if errors.Is(err, errNoRoom) {
		b, err = h.placeIn(best, want, orderly)
	}
	return b, err
}

// bestShape is the span that serves a request with least waste in the long run.
func (want request) bestShape() shape {
	s := want.leastShape()
	if want.class != exactClass {
		s.class, s.units = want.class, int(classes[want.class].units)
	}
	return s
}

// leastShape is the shortest span that serves a request.
func (want request) leastShape() shape {
	s := shape{class: want.class, units: unitsFor(want.size), step: unitsFor(want.align)}
	if s.class.size() > s.units<<unitShift {
		s.class = exactClass
	}
	return s
}

// placeIn serves a request from a span of the given shape. The caller holds h.mu.
func (h *Heap) placeIn(form shape, want request, on terms) (raw.Buffer, error) {
	if on&backedOnly != 0 && form.class.whole() {
		// These spans do not pass through a cache: see fromCache and remember.
		if b, ok := h.poach(exactClass, want); ok {
			return b, nil
		}
		if want.align > UnitSize && form.class != exactClass {
			if b, ok := h.poach(form.class, want); ok {
				return b, nil
			}
		}
	}
	for _, r := range h.allRegions() {
		if r.lost() {
			continue
		}
		if s, ok := h.claimRun(r, form, on); ok {
			b, err := h.openSpan(s, form.class, want)
			h.endWork()
			return b, err
		}
	}
	return raw.Buffer{}, errNoRoom
}

// openSpan cuts a claimed span into blocks and takes the first.
func (h *Heap) openSpan(s span, c class, want request) (raw.Buffer, error) {
	err := h.commit(s.r, s.head, s.head+s.units())
	if err == nil && h.segment != nil {
		err = s.commitTables(c, h.segment.CommitMeta)
	}
	if err != nil {
		s.release()
		return raw.Buffer{}, err
	}
	s.become(unitBusy, h.peer, c, s.units())
	s.openBlocks()
	first := s.r.entry(c, s.start())
	free := first.load()
	var b raw.Buffer
	ok := free.state() == blockFree && free.class() == c
	if ok {
		b, ok = h.take(s.r, s.start(), first, free, want)
	}
	s.publish()
	if !c.whole() {
		h.adopt(s)
	}
	h.announce()
	if !ok {
		return b, damaged("the block at offset %d of vacant memory has the word %#x", s.start(), uint64(free))
	}
	return b, nil
}

// commit backs units that the caller owns.
func (h *Heap) commit(r *region, from, to int) error {
	if r.idle != nil {
		h.allowance = max(h.allowance-r.idle.count(from, to)<<unitShift, 0)
		r.idle.clearRange(from, to)
	}
	for from = r.backed.nextClear(from, to); from < to; from = r.backed.nextClear(from, to) {
		end := r.backed.nextSet(from, to)
		if err := h.commitRun(r, from<<unitShift, end<<unitShift); err != nil {
			return err
		}
		r.backed.setRange(from, end)
		h.grew((end - from) << unitShift)
		from = end
	}
	return nil
}

// commitStep is small enough that other peers see progress well within their patience.
const commitStep = 4 << 20

// commitRun commits the pages of [from, to), or none: a request that is refused
// must not leave the file system full.
func (h *Heap) commitRun(r *region, from, to int) error {
	if !r.Paged {
		return nil
	}
	step, end := MaxRegion, sys.RoundUp(to, r.PageSize)
	if h.segment != nil && to-from > commitStep {
		if err := h.segment.CheckRoom(to - from); err != nil {
			return err
		}
		step = max(commitStep, r.PageSize)
	}
	for at := from &^ (r.PageSize - 1); at < end; at += step {
		h.pulse()
		if err := r.Backing.Commit(at, min(step, end-at)); err != nil {
			r.releaseUnmarked(from>>unitShift, to>>unitShift)
			return err
		}
	}
	return nil
}

func (h *Heap) grew(bytes int) {
	h.committed += bytes
	h.allowance = max(h.allowance-bytes, 0)
	h.scheduleDecay()
}

// poach takes a block that fits straight from the spans of class c on offer.
func (h *Heap) poach(c class, want request) (raw.Buffer, bool) {
	for _, r := range h.allRegions() {
		if _, ok := r.nextOffer(c); !ok || r.lost() {
			continue
		}
		room, end := r.room(c), len(r.units)
		for head := room.nextSet(0, end); head < end; head = room.nextSet(head+1, end) {
			b, ok, hasFree := h.poachSpan(r.spanFrom(head), c, want)
			if ok {
				return b, true
			}
			if !hasFree {
				r.withdraw(c, head)
				h.announce()
			}
		}
	}
	return raw.Buffer{}, false
}

func (h *Heap) poachSpan(s span, c class, want request) (b raw.Buffer, ok, hasFree bool) {
	if !s.open() || s.class() != c {
		return b, false, false
	}
	// An exact span must fit as closely as a class would, and so that sizeOf works.
	spare := s.blockSize() - want.size
	fits := spare >= 0 && (c != exactClass || spare < UnitSize || spare <= min(want.size/8, maxClassSize))
	for offset, e := range s.blocks() {
		w := e.load()
		if w.state() != blockFree || !s.admits(w.class()) {
			continue
		}
		hasFree = true
		if fits && offset%want.align == 0 && w.class() == c && s.current() {
			if b, ok = h.take(s.r, offset, e, w, want); ok {
				break
			}
		}
	}
	return b, ok, hasFree
}
