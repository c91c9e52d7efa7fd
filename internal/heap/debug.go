package heap

import (
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// Blocks is what debug mode needs of a heap. It is a type of its own so that
// users' pools do not have these methods.
type Blocks struct{ Heap *Heap }

// Seize exchanges the only hold on a block for one that nobody else knows, which
// makes buffer and its handles stale. Like Free, it ends the block's idle pins.
func (d Blocks) Seize(buffer mpool.Buffer) (mpool.Buffer, error) {
	b := raw.OpenBuffer(buffer)
	if _, err := d.Heap.evictPins(b); err != nil {
		return mpool.Buffer{}, err
	}
	b, err := d.Heap.seize(b)
	return b.Public(), err
}

// Shorten lowers the recorded size of a buffer that nobody else has seen.
func (d Blocks) Shorten(buffer mpool.Buffer, size int) (mpool.Buffer, error) {
	b := raw.OpenBuffer(buffer)
	b, err := d.Heap.relabel(b, blockWord(b.Word).class(), size)
	return b.Public(), err
}

// Shape returns the length of a held buffer's block, and the alignment that was
// asked for. The length is 0 if other peers may hold the block too.
func (d Blocks) Shape(buffer mpool.Buffer) (room, align int) {
	b := raw.OpenBuffer(buffer)
	w := blockWord(b.Word)
	if _, err := d.Heap.pinFor(b); err != nil {
		return 0, w.align()
	}
	defer proc.Unpin()
	if r := regionOf(b); w.state() == blockHeld {
		room = w.class().size()
		if s := r.spanAt(r.offset(b.Data) >> unitShift); w.class() == exactClass && s.cut() {
			room = s.blockSize()
		}
	}
	return room, w.align()
}

// Shelve frees a seized buffer without leaving a hint. Any peer that needs the
// block finds it, but it is not the next to be allocated.
func (d Blocks) Shelve(seized mpool.Buffer) error {
	h, b := d.Heap, raw.OpenBuffer(seized)
	proc.Releasing(b.Data)
	if _, err := h.pinFor(b); err != nil {
		return err
	}
	r, w := regionOf(b), blockWord(b.Word)
	offset := r.offset(b.Data)
	if !r.entry(w.class(), offset).swap(w, w.freed()) {
		proc.Unpin()
		return h.Free(seized) // which knows a marked block from a stale one
	}
	h.unpin(h.markDirty(r, offset))
	return nil
}

// Unshelve calls inspect while holding a shelved block of a shared heap, and
// frees it as usual. It does nothing if the block has been used since.
func (d Blocks) Unshelve(shelved mpool.Buffer, inspect func()) error {
	return d.borrow(shelved, func(held raw.Buffer, _ blockWord) error {
		inspect()
		return d.Heap.Free(held.Public())
	})
}

// Peek is Unshelve that leaves the block shelved. Its generation can stay, since
// no buffer of that generation has been handed out.
func (d Blocks) Peek(shelved mpool.Buffer, inspect func()) error {
	return d.borrow(shelved, func(held raw.Buffer, free blockWord) error {
		inspect()
		r := regionOf(held)
		offset := r.offset(held.Data)
		r.entry(free.class(), offset).word.store(uint64(free))
		if d.Heap.markDirty(r, offset) {
			d.Heap.wake()
		}
		return nil
	})
}

// borrow takes a shelved block, if it is still as it was left, for use to free.
func (d Blocks) borrow(shelved mpool.Buffer, use func(held raw.Buffer, free blockWord) error) error {
	h, b := d.Heap, raw.OpenBuffer(shelved)
	if err := h.lock(); err != nil {
		return err
	}
	defer h.mu.Unlock()
	// A peer that finds the pool full waits for work to end before it refuses.
	h.beginWork()
	defer h.endWork()
	r, free := regionOf(b), blockWord(b.Word).freed()
	offset := r.offset(b.Data)
	held, ok := h.take(r, offset, r.entry(free.class(), offset), free, request{size: b.Size, align: minAlign})
	if !ok {
		return nil
	}
	return use(held, free)
}

// Follows reports whether a new buffer is the first use of a shelved block.
func (Blocks) Follows(buffer, shelved mpool.Buffer) bool {
	b, old := raw.OpenBuffer(buffer), raw.OpenBuffer(shelved)
	return b.Data == old.Data && blockWord(b.Word)>>blockClassShift == blockWord(old.Word).freed()>>blockClassShift
}
