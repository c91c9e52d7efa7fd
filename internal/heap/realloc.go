package heap

import (
	"errors"
	"fmt"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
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
	if err := h.CheckRequest(size, 0); err != nil {
		return mpool.Buffer{}, err
	}
	switch {
	case size == 0:
		reissued, err := h.reissue(b)
		if err != nil {
			return mpool.Buffer{}, err
		}
		return mpool.Buffer{}, h.Free(reissued.Public())
	case regionOf(b).lost():
		moved, err := h.relocate(b, size)
		return moved, h.CountRefusal(err)
	case reach != pins.Unreached:
		// A full pool can still shrink it, by keeping the whole block. See Span.SizeOf for the bound.
		moved, err := h.relocate(b, size)
		if !lacksRoom(err) {
			return moved, err
		}
		if size > b.Size || b.Size-size > format.MaxClassSize {
			return moved, fmt.Errorf("%s is registered, so Realloc must copy it unless you deregister it first: %w", core.Describe(b), h.CountRefusal(err))
		}
		return h.resizeInBlock(b, size)
	}
	return h.resize(b, size)
}

// resize is Realloc of a buffer that no pin reaches.
func (h *Heap) resize(b raw.Buffer, size int) (mpool.Buffer, error) {
	c, want := format.BlockWord(b.Word).Class(), newRequest(size, format.BlockWord(b.Word).Align())
	// A span gives back only whole units, and a block that shares one gives back nothing.
	least := c.Size()
	if c.Whole() {
		least = format.UnitSize
	}
	if want.own != format.ExactClass && want.own.Size() <= least/2 {
		if moved, err := h.relocate(b, size); !lacksRoom(err) {
			return moved, err
		}
	}
	if c.Whole() && c != newRequest(size, format.UnitSize).class || c == format.ExactClass {
		if resized, err := h.resizeSpan(b, size, false); !lacksRoom(err) {
			return resized, err
		}
	}
	if size <= c.Size() {
		return h.resizeInBlock(b, size)
	}
	moved, err := h.relocate(b, size)
	// Opaque contents do not slide: a copy that failed halfway would have overwritten them.
	if lacksRoom(err) && c.Whole() && !h.Opaque() {
		if resized, err := h.resizeSpan(b, size, true); !lacksRoom(err) {
			return resized, err
		}
	}
	return moved, h.CountRefusal(err)
}

func (h *Heap) resizeInBlock(b raw.Buffer, size int) (mpool.Buffer, error) {
	resized, err := h.reissue(b)
	if err == nil {
		resized, err = h.relabel(resized, format.BlockWord(b.Word).Class(), size)
	}
	return resized.Public(), err
}

// relocate puts b in a new block, and leaves a refusal to the caller to count.
func (h *Heap) relocate(b raw.Buffer, size int) (mpool.Buffer, error) {
	moved, err := h.Find(size, format.BlockWord(b.Word).Align())
	if err != nil {
		return mpool.Buffer{}, err
	}
	return h.move(moved, b)
}

func (h *Heap) move(moved mpool.Buffer, b raw.Buffer) (mpool.Buffer, error) {
	reissued, err := h.reissue(b)
	if err != nil {
		_ = h.Free(moved) // fails only once the pool is closed, which err then says too
		return mpool.Buffer{}, err
	}
	if !h.Opaque() {
		copy(moved.Bytes(), reissued.Public().Bytes())
	} else if err := h.CopyBytes(moved.Bytes(), reissued.Public().Bytes()); err != nil {
		h.undoReissue(b)
		return mpool.Buffer{}, errors.Join(err, h.Free(moved))
	}
	if err := h.Free(reissued.Public()); err != nil {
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
	if _, err := h.lockCacheFor(b); err != nil {
		return false, err
	}
	r, w := regionOf(b), format.BlockWord(b.Word)
	stored := r.Entry(w.Class(), r.offset(b.Data)).Load()
	proc.UnlockP()
	if stored == w || stored == w.Marked() {
		return stored != w, nil
	}
	marked, err = h.peers.VerifyHold(b, sole)
	if errors.Is(err, mpool.ErrInvalid) && h.recoverNow() { // the other holders may have been dead
		marked, err = h.peers.VerifyHold(b, sole)
	}
	return marked, err
}

// reissue moves the only hold on a block to the next generation, which makes b and
// its handles stale. Nobody else has the buffer that it returns, so its note may
// be written. A marked block stays marked.
func (h *Heap) reissue(b raw.Buffer) (raw.Buffer, error) {
	if _, err := h.lockCacheFor(b); err != nil {
		return raw.Buffer{}, err
	}
	r, w := regionOf(b), format.BlockWord(b.Word)
	e := r.Entry(w.Class(), r.offset(b.Data))
	ok := e.CAS(w, w.Next()) || e.CASMarked(w, w.Next().Marked())
	proc.UnlockP()
	if !ok {
		return h.peers.Unshare(b)
	}
	b.Word = uint64(w.Next())
	return b, nil
}

// undoReissue makes b the hold on its block again. The heap is private, so no handle comes back to life.
func (h *Heap) undoReissue(b raw.Buffer) {
	if _, err := h.lockCacheFor(b); err != nil {
		return // the pool is closed
	}
	defer proc.UnlockP()
	r, w := regionOf(b), format.BlockWord(b.Word)
	if e := r.Entry(w.Class(), r.offset(b.Data)); !e.CAS(w.Next(), w) {
		e.CASMarked(w.Next(), w.Marked())
	}
}

// relabel gives a reissued buffer another size. A class other than its own must be
// whole, as its own is, so that the entry is the same.
func (h *Heap) relabel(b raw.Buffer, c format.Class, size int) (raw.Buffer, error) {
	if h.lockCache() == nil {
		return raw.Buffer{}, core.ErrClosed
	}
	defer proc.UnlockP()
	return regionOf(b).relabel(b, c, size), nil
}

func (r *region) relabel(b raw.Buffer, c format.Class, size int) raw.Buffer {
	offset, w := r.offset(b.Data), format.BlockWord(b.Word).InClass(c)
	e := r.Entry(c, offset)
	e.Note = uint64(uint32(size))
	if uint64(w) != b.Word {
		e.Word.Store(uint64(w))
	}
	return r.buffer(offset, size, w)
}
