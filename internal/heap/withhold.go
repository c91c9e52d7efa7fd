package heap

import (
	"sync"
	"unsafe"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/pins"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
)

// A block is not granted again while a pin that Register made reaches it. Making the
// pin marks the block: its word no longer equals its Buffer's, so Free's fast path
// fails for that block alone. The slow path withholds the block in this peer's name,
// and the pins.Guard has it freed when the last pin ends. Package peer does the like
// for a shared block.

// holder returns the word of the Buffer by which this peer alone holds w's block.
func (h *Heap) holder(w format.BlockWord) (held format.BlockWord, ok bool) {
	held = w.As(h.held)
	return held, w == held || w == held.Marked()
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
	if h.lockCache() == nil {
		return 0, 0, core.ErrClosed
	}
	var s format.Span
	r, offset := h.regionAt(addr)
	if r != nil {
		if s = r.SpanAt(offset >> format.UnitShift); s.HasBlocks() {
			size = s.BlockSize()
			offset -= (offset - s.Start()) % size
		}
	}
	if size == 0 || !s.StartsBlock(offset) {
		proc.UnlockP()
		return 0, 0, pins.NotHeld(addr)
	}
	e := r.Entry(s.Class(), offset)
	w := e.Load()
	held, ok := h.holder(w)
	ok = ok && e.CAS(w, held.Marked())
	proc.UnlockP()
	if !ok && !h.peers.Mark(offset) {
		return 0, 0, pins.NotHeld(addr)
	}
	return uintptr(r.base) + uintptr(offset), size, nil
}

// evictPins checks that b is the only hold on its block, ends the idle pins that reach
// the block, and says what still does.
func (h *Heap) evictPins(b raw.Buffer) (pins.Reach, error) {
	marked, err := h.inspect(b, true)
	if !marked || err != nil {
		return pins.Unreached, err
	}
	return h.Pins.Guard.Evict(uintptr(b.Data)), nil
}

// withheld keeps the end of a pin from touching metadata that has gone.
type withheld struct {
	mu    sync.Mutex
	ended bool
}

func (w *withheld) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ended = true
}

// await returns once a free that is under way has ended. Its region may be idle before then.
func (w *withheld) await() {
	w.mu.Lock()
	defer w.mu.Unlock()
}

// freeWhenUnpinned frees a withheld block, whose word is w, once no pin reaches it.
func (h *Heap) freeWhenUnpinned(r *region, offset int, w format.BlockWord) {
	data := unsafe.Add(r.base, offset)
	_ = h.Pins.Guard.Release(uintptr(data), func() error { // which cannot fail
		h.withheld.mu.Lock()
		defer h.withheld.mu.Unlock()
		proc.Releasing(data)
		if !h.withheld.ended && r.FreeAndOffer(offset, w) {
			h.wakeWaiters()
		}
		return nil
	})
}
