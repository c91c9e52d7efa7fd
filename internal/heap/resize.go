package heap

import (
	"errors"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// resizeSpan resizes a block that fills its span by moving the span's end. With slide it
// moves the start down too, and the contents with it.
func (h *Heap) resizeSpan(b raw.Buffer, size int, slide bool) (mpool.Buffer, error) {
	if slide { // Finalize would keep only the new buffer's pages, and the contents may end above them
		if err := h.beginWalk(); err != nil {
			return mpool.Buffer{}, err
		}
		defer h.endWalk()
	}
	resized, err := h.reshape(b, size, slide)
	if err != nil {
		return mpool.Buffer{}, err
	}
	h.invalidatePunched()
	if resized.Data != b.Data {
		copy(resized.Public().Bytes(), b.Public().Bytes())
	}
	return resized.Public(), nil
}

func (h *Heap) reshape(b raw.Buffer, size int, slide bool) (raw.Buffer, error) {
	if err := h.lock(); err != nil {
		return raw.Buffer{}, err
	}
	defer h.mu.Unlock()
	if !h.owns(b) {
		return raw.Buffer{}, core.NotOwned(b)
	}
	h.peers.BeginWork()
	defer h.peers.EndWork()
	want, try := newRequest(size, format.UnitSize), h.moveEnd
	if slide {
		try = h.moveStart
	}
	resized, err := try(want.bestShape(), b, size)
	if least := want.leastShape(); errors.Is(err, errNoRoom) && least != want.bestShape() {
		resized, err = try(least, b, size)
	}
	return resized, err
}

// spanOf returns the span that b fills, unless b is stale.
func spanOf(b raw.Buffer) (format.Span, bool) {
	r := regionOf(b)
	s := r.SpanFrom(r.offset(b.Data) >> format.UnitShift)
	return s, s.Open() && s.Class().Whole()
}

func (h *Heap) moveEnd(form shape, b raw.Buffer, size int) (raw.Buffer, error) {
	r := regionOf(b)
	s, ok := spanOf(b)
	was := s
	if !ok {
		return raw.Buffer{}, errNoRoom
	}
	if err := h.lengthen(r, &s, form.units); err != nil {
		return raw.Buffer{}, err
	}
	b, err := h.reissue(b)
	if err != nil {
		h.reopen(s, was.Class(), was.Units())
		return raw.Buffer{}, err
	}
	b = r.relabel(b, form.class, size)
	h.reopen(s, form.class, form.units)
	return b, nil
}

// moveStart takes what it needs of the vacant units below b's span, and the rest from
// above. It follows a refusal, which has swept them.
func (h *Heap) moveStart(form shape, b raw.Buffer, size int) (raw.Buffer, error) {
	r, align := regionOf(b), format.BlockWord(b.Word).Align()
	s, ok := spanOf(b)
	if !ok {
		return raw.Buffer{}, errNoRoom
	}
	was, below := s, vacancies{r: r, units: r.NumUnits(), fromTop: true}
	head := below.end() - below.next(below.end()-s.Head, below.end(), ^uint64(0))
	head = sys.RoundUp(max(head, s.Head+s.Units()-form.units), format.UnitsFor(align))
	if head >= s.Head {
		return raw.Buffer{}, errNoRoom
	}
	if err := h.lengthen(r, &s, head+form.units-s.Head); err != nil {
		return raw.Buffer{}, err
	}
	whole, _, ok := r.Claim(h.slot, head, s.Head-head)
	err := errNoRoom
	if ok {
		if err = h.commit(r, head, s.Head); err == nil {
			_, err = h.reissue(b)
		}
		if err != nil {
			whole.Unclaim()
		}
	}
	if err != nil {
		h.reopen(s, was.Class(), was.Units())
		return raw.Buffer{}, err
	}
	whole.Absorb(s)
	whole.SetState(format.UnitClaimed, h.slot, 0, form.units)
	return h.cut(r, whole, form.class, newRequest(size, align))
}

// lengthen makes an open span busy, and at least units long without saying so in its
// head. After an error the span is as it was.
func (h *Heap) lengthen(r *region, s *format.Span, units int) error {
	was, from, to := *s, s.Head+s.Units(), s.Head+units
	if to > r.NumUnits() {
		return errNoRoom
	}
	for u := r.Used.NextSet(from, to); u < to; u = r.Used.NextSet(u+1, to) {
		if !h.retire(r.SpanAt(u)) {
			return errNoRoom
		}
	}
	// The exact class has one block at any length, so recovery can take over anywhere.
	if !s.MakeBusy(h.slot, format.ExactClass, s.Units()) {
		return errNoRoom
	}
	err := errNoRoom
	if s.ClaimTails(s.Units(), units) >= units {
		r.Used.SetRange(from, to)
		err = h.commit(r, from, to)
	}
	if err != nil {
		h.reopen(*s, was.Class(), was.Units())
	}
	return err
}

// reopen cuts a busy span down to the given shape, and publishes it.
func (h *Heap) reopen(s format.Span, c format.Class, units int) {
	s.ReleaseTails(units)
	s.SetState(format.UnitBusy, h.slot, c, units)
	s.Publish()
	s.Meta.Header.Releases.Advance()
	h.wakeWaiters()
}
