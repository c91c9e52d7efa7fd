package heap

import (
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// Blocks is what debug mode needs of a heap. It is a type of its own so that
// users' pools do not have these methods.
type Blocks struct{ Heap *Heap }

// Reissue exchanges the only hold on a block for one that nobody else knows, which
// makes buffer and its handles stale. Like Free, it ends the block's idle pins.
func (d Blocks) Reissue(buffer mpool.Buffer) (mpool.Buffer, error) {
	b := raw.OpenBuffer(buffer)
	if _, err := d.Heap.evictPins(b); err != nil {
		return mpool.Buffer{}, err
	}
	b, err := d.Heap.reissue(b)
	return b.Public(), err
}

// LargestFreeRun is that of Stats, once the blocks at those addresses are freed.
func (d Blocks) LargestFreeRun(capacity int64, quarantined map[uintptr]bool) (int64, error) {
	if err := d.Heap.beginWalk(); err != nil {
		return 0, err
	}
	defer d.Heap.endWalk()
	return d.Heap.largestFreeRun(capacity, quarantined), nil
}

// Shorten lowers the recorded size of a buffer that nobody else has seen.
func (d Blocks) Shorten(buffer mpool.Buffer, size int) (mpool.Buffer, error) {
	b := raw.OpenBuffer(buffer)
	b, err := d.Heap.relabel(b, format.BlockWord(b.Word).Class(), size)
	return b.Public(), err
}

// Shape returns the length of a held buffer's block, and the alignment that was
// asked for. The length is 0 if other peers may hold the block too.
func (d Blocks) Shape(buffer mpool.Buffer) (room, align int) {
	b := raw.OpenBuffer(buffer)
	w := format.BlockWord(b.Word)
	if _, err := d.Heap.lockCacheFor(b); err != nil {
		return 0, w.Align()
	}
	defer proc.UnlockP()
	if r := regionOf(b); w.State() == format.BlockHeld {
		room = w.Class().Size()
		if s := r.SpanAt(r.offset(b.Data) >> format.UnitShift); w.Class() == format.ExactClass && s.HasBlocks() {
			room = s.BlockSize()
		}
	}
	return room, w.Align()
}

// FreeUnhinted frees a reissued buffer without leaving a hint. Any peer that needs the
// block finds it, but it is not the next to be allocated.
func (d Blocks) FreeUnhinted(reissued mpool.Buffer) error {
	h, b := d.Heap, raw.OpenBuffer(reissued)
	proc.Releasing(b.Data)
	if _, err := h.lockCacheFor(b); err != nil {
		return err
	}
	r, w := regionOf(b), format.BlockWord(b.Word)
	offset := r.offset(b.Data)
	if !r.Entry(w.Class(), offset).CAS(w, w.Freed()) {
		proc.UnlockP()
		return h.Free(reissued) // which knows a marked block from a stale one
	}
	h.unlockCache(h.markDirty(r, offset))
	return nil
}

// InspectAndFree calls inspect while holding a watched block of a shared heap, and
// frees it as usual. It does nothing if the block has been used since.
func (d Blocks) InspectAndFree(watched mpool.Buffer, inspect func()) error {
	return d.borrow(watched, func(held raw.Buffer, _ format.BlockWord) error {
		inspect()
		return d.Heap.Free(held.Public())
	})
}

// Inspect is InspectAndFree that leaves the block watched. Its generation can stay, since
// no buffer of that generation has been handed out.
func (d Blocks) Inspect(watched mpool.Buffer, inspect func()) error {
	return d.borrow(watched, func(held raw.Buffer, free format.BlockWord) error {
		inspect()
		r := regionOf(held)
		offset := r.offset(held.Data)
		r.Entry(free.Class(), offset).Word.Store(uint64(free))
		if d.Heap.markDirty(r, offset) {
			d.Heap.peers.Wake()
		}
		return nil
	})
}

// borrow takes a watched block, if it is still as it was left, for use to free.
func (d Blocks) borrow(watched mpool.Buffer, use func(held raw.Buffer, free format.BlockWord) error) error {
	h, b := d.Heap, raw.OpenBuffer(watched)
	if err := h.lock(); err != nil {
		return err
	}
	defer h.mu.Unlock()
	// A peer that finds the pool full waits for work to end before it refuses.
	h.peers.BeginWork()
	defer h.peers.EndWork()
	r, free := regionOf(b), format.BlockWord(b.Word).Freed()
	offset := r.offset(b.Data)
	held, ok := h.take(r, offset, r.Entry(free.Class(), offset), free, request{size: b.Size, align: format.MinAlign})
	if !ok {
		return nil
	}
	return use(held, free)
}

// Follows reports whether a new buffer is the first use of a watched block.
func (Blocks) Follows(buffer, watched mpool.Buffer) bool {
	b, old := raw.OpenBuffer(buffer), raw.OpenBuffer(watched)
	return b.Data == old.Data && format.BlockWord(b.Word).SameUse(format.BlockWord(old.Word).Freed())
}
