package heap

import (
	"errors"

	"github.com/mcapool/mcapool/internal/format"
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
	for place := h.placeCommittedFirst; ; place = h.placeAnywhere {
		if err := h.lock(); err != nil {
			return raw.Buffer{}, err
		}
		regions := h.regions.Load()
		b, err := place(want)
		h.mu.Unlock()
		if !errors.Is(err, errNoRoom) {
			return b, err
		}
		if err := h.supply.grow(want, regions); err != nil {
			return raw.Buffer{}, err
		}
	}
}

// placeCommittedFirst prefers pages that are committed already.
func (h *Heap) placeCommittedFirst(want request) (raw.Buffer, error) {
	best := want.bestShape()
	b, err := h.placeIn(best, want, onGrid|backedOnly)
	if errors.Is(err, errNoRoom) && best.units<<format.UnitShift > h.allowance {
		if _, yield := h.sweep(); yield < max(minYield, h.committed/16) {
			h.allowance = max(minAllowance, h.committed/32)
		}
		if b, err = h.reuse(want); errors.Is(err, errNoRoom) {
			b, err = h.placeIn(best, want, onGrid|backedOnly)
		}
	}
	if errors.Is(err, errNoRoom) {
		b, err = h.placeIn(best, want, onGrid)
	}
	return b, err
}

// bestShape is the span that serves a request with least waste in the long run.
func (want request) bestShape() shape {
	s := want.leastShape()
	if want.class != format.ExactClass && !want.alone {
		s.class, s.units = want.class, want.class.SpanUnits()
	}
	return s
}

// leastShape is the shortest span that serves a request.
func (want request) leastShape() shape {
	s := shape{class: want.class, units: format.UnitsFor(want.size), step: format.UnitsFor(want.align), avoid: want.avoid}
	if s.class.Size() > s.units<<format.UnitShift {
		s.class = format.ExactClass
	}
	return s
}

// placeIn serves a request from a span of the given shape. The caller holds h.mu.
func (h *Heap) placeIn(form shape, want request, on constraints) (raw.Buffer, error) {
	if on&backedOnly != 0 && form.class.Whole() {
		// These spans do not pass through a cache: see fromCache and cacheFreed.
		if b, ok := h.takeOffered(format.ExactClass, want); ok {
			return b, nil
		}
		if want.align > format.UnitSize && form.class != format.ExactClass {
			if b, ok := h.takeOffered(form.class, want); ok {
				return b, nil
			}
		}
	}
	for r := range h.regionsFor(form, on) {
		if s, ok := h.claimRun(r, form, on); ok {
			b, err := h.openSpan(r, s, form.class, want)
			h.peers.EndWork()
			return b, err
		}
	}
	return raw.Buffer{}, errNoRoom
}

// openSpan serves a request from a claimed span, or gives the span up.
func (h *Heap) openSpan(r *region, s format.Span, c format.Class, want request) (raw.Buffer, error) {
	err := h.commit(r, s.Head, s.Head+s.Units())
	if err == nil {
		err = s.CommitTables(c, h.peers.CommitMeta)
	}
	if err != nil {
		s.Unclaim()
		return raw.Buffer{}, err
	}
	return h.cut(r, s, c, want)
}

// cut cuts a span that is claimed and committed into blocks, and takes the first.
func (h *Heap) cut(r *region, s format.Span, c format.Class, want request) (raw.Buffer, error) {
	s.SetState(format.UnitBusy, h.slot, c, s.Units())
	s.OpenBlocks(format.FirstUse)
	first := r.Entry(c, s.Start())
	free := first.Load()
	var b raw.Buffer
	ok := free.Available() && free.Class() == c
	if ok {
		b, ok = h.take(r, s.Start(), first, free, want)
	}
	s.Publish()
	h.coarse.noteSpan(want.own)
	if !c.Whole() {
		h.adopt(r, s)
	}
	h.wakeWaiters()
	if !ok {
		return b, format.Damaged("the block at offset %d of vacant memory has the word %#x", s.Start(), uint64(free))
	}
	return b, nil
}

// commit backs units that the caller owns.
func (h *Heap) commit(r *region, from, to int) error {
	if r.idle != nil {
		h.allowance = max(h.allowance-r.idle.Count(from, to)<<format.UnitShift, 0)
		r.idle.ClearRange(from, to)
	}
	for from = r.Backed.NextClear(from, to); from < to; from = r.Backed.NextClear(from, to) {
		end := r.Backed.NextSet(from, to)
		if err := h.commitRun(r, from<<format.UnitShift, end<<format.UnitShift); err != nil {
			return err
		}
		r.Backed.SetRange(from, end)
		h.grew((end - from) << format.UnitShift)
		from = end
	}
	return nil
}

// commitStep is small enough that other peers see progress well within their stall limit.
const commitStep = 4 << 20

// commitRun commits the pages of [from, to), or none: a request that is refused
// must not leave the file system full.
func (h *Heap) commitRun(r *region, from, to int) error {
	if !h.Paged() {
		return nil
	}
	step, end := format.MaxRegion, sys.RoundUp(to, h.PageSize)
	if to-from > commitStep {
		if err := h.peers.CheckRoom(to - from); err != nil {
			return err
		}
		step = max(commitStep, h.PageSize)
	}
	for at := from &^ (h.PageSize - 1); at < end; at += step {
		h.peers.Heartbeat()
		if err := r.mapping.Commit(at, min(step, end-at)); err != nil {
			h.releaseUnmarked(r, from>>format.UnitShift, to>>format.UnitShift)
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

// takeOffered takes a block that fits straight from the spans of class c on offer.
func (h *Heap) takeOffered(c format.Class, want request) (raw.Buffer, bool) {
	for _, r := range h.allRegions() {
		if _, ok := r.nextOffer(c); !ok || r.lost() {
			continue
		}
		room, end := r.Room(c), r.NumUnits()
		for head := room.NextSet(0, end); head < end; head = room.NextSet(head+1, end) {
			b, ok, hasFree := h.takeFrom(r, r.SpanFrom(head), c, want)
			if ok {
				return b, true
			}
			if !hasFree {
				r.Withdraw(c, head)
				h.wakeWaiters()
			}
		}
	}
	return raw.Buffer{}, false
}

func (h *Heap) takeFrom(r *region, s format.Span, c format.Class, want request) (b raw.Buffer, ok, hasFree bool) {
	if !s.Open() || s.Class() != c {
		return b, false, false
	}
	// An exact span must fit as closely as a class would, and so that SizeOf works.
	spare := s.BlockSize() - want.size
	fits := spare >= 0 && (c != format.ExactClass || spare < format.UnitSize || spare <= min(want.size/8, format.MaxClassSize))
	for offset, e := range s.Blocks() {
		w := e.Load()
		if !w.Available() || !s.AllowsClass(w.Class()) {
			continue
		}
		hasFree = true
		if fits && offset%want.align == 0 && !want.avoid.Overlaps(offset, s.BlockSize()) && w.Class() == c && s.Current() {
			if b, ok = h.take(r, offset, e, w, want); ok {
				break
			}
		}
	}
	return b, ok, hasFree
}

// nextOffer returns the head of a span on offer, going round from the last one.
func (r *region) nextOffer(c format.Class) (head int, ok bool) {
	offers := r.Header.Offers[c].Load()
	if offers == r.offersSeen[c].Load() {
		return 0, false
	}
	room, last, end := r.Room(c), int(r.lastOffer[c].Load()), r.NumUnits()
	if head = room.NextSet(last, end); head == end {
		if head = room.NextSet(0, last); head == last {
			r.offersSeen[c].Store(offers)
			return 0, false
		}
	}
	r.lastOffer[c].Store(int32(head))
	return head, true
}
