package heap

import (
	"errors"
	"fmt"

	"github.com/mcapool/mcapool/internal/pins"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// Realloc implements mpool.Mpool.
func (h *Heap) Realloc(buffer mpool.Buffer, size int) (mpool.Buffer, error) {
	b := raw.OpenBuffer(buffer)
	if b.Origin == nil {
		return h.Alloc(size, 0)
	}
	reach, err := h.evictPins(b)
	if err != nil {
		return mpool.Buffer{}, err
	}
	if err := h.limits.Check(size, 0); err != nil {
		return mpool.Buffer{}, err
	}
	c := blockWord(b.Word).class()
	switch {
	case size == 0:
		seized, err := h.seize(b)
		if err != nil {
			return mpool.Buffer{}, err
		}
		return mpool.Buffer{}, h.Free(seized.Public())
	case regionOf(b).lost():
		moved, err := h.relocate(b, size)
		return moved, h.countRefusal(err)
	case reach != pins.Unreached:
		// A full pool can still shrink it, by keeping the whole block. See span.sizeOf for the bound.
		moved, err := h.relocate(b, size)
		if !lacksRoom(err) {
			return moved, err
		}
		if size > b.Size || b.Size-size > maxClassSize {
			return moved, fmt.Errorf("%s is registered, so Realloc must copy it unless you deregister it first: %w", describe(b), h.countRefusal(err))
		}
		return h.resizeInBlock(b, size)
	case c.whole() && c != newRequest(size, UnitSize).class || c == exactClass:
		if resized, err := h.resizeSpan(b, size); !lacksRoom(err) {
			h.invalidatePunched()
			return resized.Public(), err
		}
	}
	if size <= c.size() {
		return h.resizeInBlock(b, size)
	}
	moved, err := h.Alloc(size, blockWord(b.Word).align())
	if err != nil {
		return mpool.Buffer{}, err
	}
	return h.move(moved, b)
}

func (h *Heap) resizeInBlock(b raw.Buffer, size int) (mpool.Buffer, error) {
	resized, err := h.seize(b)
	if err == nil {
		resized, err = h.relabel(resized, blockWord(b.Word).class(), size)
	}
	return resized.Public(), err
}

// relocate puts b in a new block, and leaves a refusal to the caller to count.
func (h *Heap) relocate(b raw.Buffer, size int) (mpool.Buffer, error) {
	moved, err := h.find(size, blockWord(b.Word).align())
	if err != nil {
		return mpool.Buffer{}, err
	}
	return h.move(moved.Public(), b)
}

func (h *Heap) move(moved mpool.Buffer, b raw.Buffer) (mpool.Buffer, error) {
	seized, err := h.seize(b)
	if err != nil {
		_ = h.Free(moved) // fails only once the pool is closed, which err then says too
		return mpool.Buffer{}, err
	}
	copy(moved.Bytes(), seized.Public().Bytes())
	if err := h.Free(seized.Public()); err != nil {
		return mpool.Buffer{}, err
	}
	return moved, nil
}

// verify checks that b is a live hold, and if asked, that it is the only one.
func (h *Heap) verify(b raw.Buffer, sole bool) error {
	_, err := h.inspect(b, sole)
	return err
}

// inspect is verify that also reports whether the block is marked.
func (h *Heap) inspect(b raw.Buffer, sole bool) (marked bool, err error) {
	if _, err := h.pinFor(b); err != nil {
		return false, err
	}
	r, w := regionOf(b), blockWord(b.Word)
	stored := r.entry(w.class(), r.offset(b.Data)).load()
	proc.Unpin()
	if stored == w || stored == w.marked() {
		return stored != w, nil
	}
	return h.verifyHold(b, sole)
}

// seize moves the only hold on a block to the next generation, which makes b and
// its handles stale. Nobody else has the buffer that it returns, so its note may
// be written. A marked block stays marked.
func (h *Heap) seize(b raw.Buffer) (raw.Buffer, error) {
	if _, err := h.pinFor(b); err != nil {
		return raw.Buffer{}, err
	}
	r, w := regionOf(b), blockWord(b.Word)
	e := r.entry(w.class(), r.offset(b.Data))
	ok := e.swap(w, w.next()) || e.swapMarked(w, w.next().marked())
	proc.Unpin()
	if !ok {
		return h.unshare(b)
	}
	b.Word = uint64(w.next())
	return b, nil
}

// relabel gives a seized buffer another size. A class other than its own must be
// whole, as its own is, so that the entry is the same.
func (h *Heap) relabel(b raw.Buffer, c class, size int) (raw.Buffer, error) {
	if h.pin() == nil {
		return raw.Buffer{}, ErrClosed
	}
	defer proc.Unpin()
	return regionOf(b).relabel(b, c, size), nil
}

func (r *region) relabel(b raw.Buffer, c class, size int) raw.Buffer {
	offset, w := r.offset(b.Data), blockWord(b.Word).inClass(c)
	e := r.entry(c, offset)
	e.note = uint64(uint32(size))
	if uint64(w) != b.Word {
		e.word.store(uint64(w))
	}
	return r.buffer(offset, size, w)
}

// resizeSpan resizes a block that fills its span by moving the span's end.
func (h *Heap) resizeSpan(b raw.Buffer, size int) (raw.Buffer, error) {
	if err := h.lock(); err != nil {
		return raw.Buffer{}, err
	}
	defer h.mu.Unlock()
	if !h.owns(b) {
		return raw.Buffer{}, Stranger(b)
	}
	h.beginWork()
	defer h.endWork()
	want := newRequest(size, UnitSize)
	resized, err := h.resizeTo(want.bestShape(), b, size)
	if least := want.leastShape(); errors.Is(err, errNoRoom) && least != want.bestShape() {
		resized, err = h.resizeTo(least, b, size)
	}
	return resized, err
}

func (h *Heap) resizeTo(form shape, b raw.Buffer, size int) (raw.Buffer, error) {
	r := regionOf(b)
	s := r.spanFrom(r.offset(b.Data) >> unitShift)
	was := s
	if !s.open() || !s.class().whole() || s.head+form.units > len(r.units) {
		return raw.Buffer{}, errNoRoom
	}
	from, to := s.head+s.units(), s.head+form.units
	for u := r.used.nextSet(from, to); u < to; u = r.used.nextSet(u+1, to) {
		if h.tidy(r.spanAt(u)) == 0 {
			return raw.Buffer{}, errNoRoom
		}
	}
	// The exact class has one block at any length, so recovery can take over anywhere.
	if !s.occupy(h.peer, exactClass, s.units()) {
		return raw.Buffer{}, errNoRoom
	}
	err := h.extend(s, form.units)
	if err == nil {
		b, err = h.seize(b)
	}
	if err == nil {
		b = r.relabel(b, form.class, size)
	} else {
		b, form.class, form.units = raw.Buffer{}, was.class(), was.units()
	}
	s.releaseTails(form.units)
	s.become(unitBusy, h.peer, form.class, form.units)
	s.publish()
	r.header.releases.advance()
	h.announce()
	return b, err
}

// extend makes a busy span at least units long, without saying so in its head.
func (h *Heap) extend(s span, units int) error {
	if s.claimTails(s.units(), units) < units {
		return errNoRoom
	}
	s.r.used.setRange(s.head+s.units(), s.head+units)
	return h.commit(s.r, s.head+s.units(), s.head+units)
}
