package heap

import (
	"fmt"

	"github.com/mcapool/mcapool/internal/pins"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// A block is not granted again while a pin that Register made reaches it. Making the
// pin marks the block: its word no longer equals its Buffer's, so Free's fast path
// fails for that block alone. The slow path withholds the block in this peer's name,
// and the pins.Guard has it freed when the last pin ends. The mark of a shared block
// is in this peer's table of holds, and the peer stays among its holders.

// marked returns the word of w's block once it is marked. An import's word, which no
// block has, stays as it is.
func (w blockWord) marked() blockWord {
	if w.state() != blockHeld {
		return w
	}
	return w&^stateMask | blockMarked
}

func (w blockWord) withheld() blockWord { return w&^stateMask | blockWithheld }

// swapMarked replaces the word of a block that is held as w, if it is marked.
func (e *entry) swapMarked(w, to blockWord) bool {
	return e.load() == w.marked() && e.swap(w.marked(), to)
}

// holder returns the word of the Buffer by which this peer alone holds w's block.
func (h *Heap) holder(w blockWord) (held blockWord, ok bool) {
	held = w.as(h.held)
	return held, w == held || w == held.marked()
}

// mark is the pins.Marker.
func (h *Heap) mark(from, to uintptr) (blocks []uintptr, err error) {
	for from < to {
		start, size, err := h.markBlock(from)
		if err != nil {
			return nil, err
		}
		blocks, from = append(blocks, start), start+uintptr(size)
	}
	return blocks, nil
}

func (h *Heap) markBlock(addr uintptr) (start uintptr, size int, err error) {
	if h.pin() == nil {
		return 0, 0, ErrClosed
	}
	var s span
	r, offset := h.regionAt(addr)
	if r != nil {
		if s = r.spanAt(offset >> unitShift); s.cut() {
			size = s.blockSize()
			offset -= (offset - s.start()) % size
		}
	}
	if size == 0 || !s.startsBlock(offset) {
		proc.Unpin()
		return 0, 0, pins.NotHeld(addr)
	}
	e := r.entry(s.class(), offset)
	w := e.load()
	held, ok := h.holder(w)
	ok = ok && e.swap(w, held.marked())
	proc.Unpin()
	if !ok && !h.markShared(offset) {
		return 0, 0, pins.NotHeld(addr)
	}
	return uintptr(r.base) + uintptr(offset), size, nil
}

func (h *Heap) markShared(offset int) bool {
	h.holds.mu.Lock()
	defer h.holds.mu.Unlock()
	block := h.holds.blocks[offset]
	if len(block.words) == 0 {
		return false
	}
	block.marked = true
	h.holds.blocks[offset] = block
	return true
}

// evictPins checks that b is the only hold on its block, ends the idle pins that reach
// the block, and says what still does.
func (h *Heap) evictPins(b raw.Buffer) (pins.Reach, error) {
	marked, err := h.inspect(b, true)
	if !marked || err != nil {
		return pins.Unreached, err
	}
	return h.pins.Guard.Evict(uintptr(b.Data)), nil
}

// freeWhenUnpinned frees a withheld block, whose word is w, once no pin reaches it.
func (h *Heap) freeWhenUnpinned(r *region, offset int, w blockWord) {
	h.whenUnpinned(r, offset, func() {
		proc.Releasing(r.buffer(offset, 0, 0).Data)
		h.freeAndOffer(r, offset, w)
	})
}

// leaveWhenUnpinned is the same for a shared block that this peer has kept.
func (h *Heap) leaveWhenUnpinned(offset int, serial uint64) {
	r := h.shared()
	h.whenUnpinned(r, offset, func() {
		// The block may have been imported again meanwhile.
		if block := h.holds.blocks[offset]; block.kept == serial && len(block.words) == 0 {
			delete(h.holds.blocks, offset)
			h.leave(&r.record[block.record])
		}
	})
}

// whenUnpinned calls release under holds.mu, unless the metadata has gone by then.
func (h *Heap) whenUnpinned(r *region, offset int, release func()) {
	_ = h.pins.Guard.Release(uintptr(r.base)+uintptr(offset), func() error { // which cannot fail
		h.holds.mu.Lock()
		defer h.holds.mu.Unlock()
		if !h.holds.ended {
			release()
		}
		return nil
	})
}

// transferable returns a buffer that no pin reaches: the one given, or a copy that
// has taken its place.
func (h *Heap) transferable(buffer mpool.Buffer) (mpool.Buffer, error) {
	if !h.pins.Guard.Any() {
		return buffer, nil
	}
	b := raw.OpenBuffer(buffer)
	reach, err := h.evictPins(b)
	switch reach {
	case pins.Stuck:
		err = fmt.Errorf("%w: %s could not be deregistered, so a device may still write to it: transfer a copy", mpool.ErrInvalid, describe(b))
	case pins.Registered:
		if buffer, err = h.relocate(b, b.Size); err != nil {
			err = fmt.Errorf("%s is registered, so Transfer must copy it unless you deregister it first: %w", describe(b), h.countRefusal(err))
		}
	}
	return buffer, err
}
