package heap

import (
	"github.com/mcapool/mcapool/internal/format"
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
	if p := uint(proc.LockP()); p < nearCaches && b.Origin != nil {
		if c, owner := h.near[p].Load(), b.Origin.Owner(); c != nil && owner == h.owner() {
			r, w := regionOf(b), format.BlockWord(b.Word)
			offset, bin := r.offset(b.Data), &c.bins[w.Class()]
			if n := bin.n; n < binSize {
				if e, free := r.Entry(w.Class(), offset), w.Freed(); e.CAS(w, free) {
					bin.hints[n], bin.n = hint{r, b.Data, e, free}, n+1
					if r.IsDirty(offset) {
						proc.UnlockP()
					} else {
						h.unlockCache(h.markDirty(r, offset))
					}
					return nil
				}
			}
		}
	}
	proc.UnlockP()
	return h.freeSlow(b)
}

//go:norace
func (h *Heap) freeSlow(b raw.Buffer) error {
	if b.Origin == nil && !h.Closed.Load() {
		return nil
	}
	c, err := h.lockCacheFor(b)
	if err != nil {
		return err
	}
	r, w := regionOf(b), format.BlockWord(b.Word)
	offset := r.offset(b.Data)
	e := r.Entry(w.Class(), offset)
	if e.CASMarked(w, w.Withheld()) {
		proc.UnlockP()
		h.freeWhenUnpinned(r, offset, w.Withheld())
		return nil
	}
	if e.CAS(w, w.Freed()) {
		h.unlockCache(h.cacheFreed(c, r, offset, w.Freed()))
		return nil
	}
	proc.UnlockP()
	if w, err = h.peers.DropHold(b); w != 0 {
		h.freeWhenUnpinned(r, offset, w)
	}
	return err
}

// cacheFreed makes a block that has just become free easy to find. It reports
// whether it disarmed the wake word.
//
//go:norace
func (h *Heap) cacheFreed(c *cache, r *region, offset int, free format.BlockWord) bool {
	if class := free.Class(); class >= format.ExactClass || r.lost() {
		r.OfferBlock(offset)
	} else {
		bin := &c.bins[class]
		if bin.n == binSize {
			bin.spill()
		}
		bin.hints[bin.n] = hint{r, r.buffer(offset, 0, 0).Data, r.Entry(class, offset), free}
		bin.n++
	}
	return h.markDirty(r, offset)
}

// markDirty sends the next sweep to a freed block, and reports whether it
// disarmed the wake word. A sleeper has swept, so the first free that it waits for gets here.
func (h *Heap) markDirty(r *region, offset int) bool {
	return r.Dirty.Add(offset>>format.UnitShift) && h.wakeWord.Disarm()
}
