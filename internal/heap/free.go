package heap

import (
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// Free implements mpool.Mpool.
//
//go:norace
func (h *Heap) Free(buffer mpool.Buffer) error {
	b := raw.OpenBuffer(buffer)
	proc.Releasing(b.Data)
	if p := uint(proc.Pin()); p < nearCaches && b.Origin != nil {
		if c, owner := h.near[p].Load(), b.Origin.Owner(); c != nil && owner == h.owner() {
			r, w := regionOf(b), blockWord(b.Word)
			offset, bin := r.offset(b.Data), &c.bins[w.class()]
			if n := bin.n; n < binSize {
				if e, free := r.entry(w.class(), offset), w.freed(); e.swap(w, free) {
					bin.hints[n], bin.n = hint{r, b.Data, e, free}, n+1
					if r.isDirty(offset) {
						proc.Unpin()
					} else {
						h.unpin(h.markDirty(r, offset))
					}
					return nil
				}
			}
		}
	}
	proc.Unpin()
	return h.freeSlow(b)
}

//go:norace
func (h *Heap) freeSlow(b raw.Buffer) error {
	if b.Origin == nil && !h.closed.Load() {
		return nil
	}
	c, err := h.pinFor(b)
	if err != nil {
		return err
	}
	r, w := regionOf(b), blockWord(b.Word)
	offset := r.offset(b.Data)
	if r.entry(w.class(), offset).swapMarked(w, w.withheld()) {
		proc.Unpin()
		h.freeWhenUnpinned(r, offset, w.withheld())
		return nil
	}
	if !h.freeBlock(c, r, offset, w) {
		return h.dropHold(b)
	}
	return nil
}

// freeBlock frees the block if its word is w, and unpins the goroutine.
//
//go:norace
func (h *Heap) freeBlock(c *cache, r *region, offset int, w blockWord) bool {
	e := r.entry(w.class(), offset)
	if !e.swap(w, w.freed()) {
		proc.Unpin()
		return false
	}
	h.unpin(h.remember(c, r, offset, w.freed()))
	return true
}

// freeAndOffer frees the block if its word is w. The caller holds a lock, and is not pinned.
func (h *Heap) freeAndOffer(r *region, offset int, w blockWord) {
	if r.entry(w.class(), offset).swap(w, w.freed()) {
		r.offerBlock(offset)
		if h.markDirty(r, offset) {
			h.wake()
		}
	}
}

// remember makes a block that has just become free easy to find. It reports
// whether that rang the bell.
//
//go:norace
func (h *Heap) remember(c *cache, r *region, offset int, free blockWord) bool {
	if class := free.class(); class >= exactClass || r.lost() {
		r.offerBlock(offset)
	} else {
		bin := &c.bins[class]
		if bin.n == binSize {
			bin.spill()
		}
		bin.hints[bin.n] = hint{r, r.buffer(offset, 0, 0).Data, r.entry(class, offset), free}
		bin.n++
	}
	return h.markDirty(r, offset)
}

// markDirty sends the next sweep to a freed block, and reports whether it rang
// the bell. A sleeper has swept, so the first free that it waits for gets here.
func (h *Heap) markDirty(r *region, offset int) bool {
	return r.dirty.add(offset>>unitShift) && h.ring()
}
