package heap

import (
	"errors"
	"unsafe"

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
	c, r, w := h.caches.of(proc.LockP()), regionOf(b), format.BlockWord(b.Word)
	if c == nil || r == nil || r.Owner() != h.owner() {
		proc.UnlockP()
		return h.freeSlow(b)
	}
	bin, offset := c.bin(w.Class()), r.offset(b.Data)
	top, e, free := bin.top, r.Entry(w.Class(), offset), w.Freed()|h.cached
	if !bin.canPush(top) || !e.CAS(w, free) {
		proc.UnlockP()
		return h.freeSlow(b)
	}
	bin.pushAt(top, hint{addressOf(r), addressOf((*byte)(b.Data)), addressOf(e), free})
	if free.Cached() {
		if bin.closed() {
			return h.announce(c, r, offset)
		}
	} else if !r.IsDirty(offset) {
		return h.announce(c, r, offset)
	}
	proc.UnlockP()
	return nil
}

// announce ends a fast free that a sweep or a waiter might miss. It unlocks the P.
func (h *Heap) announce(c *cache, r *region, offset int) error {
	if h.cached != 0 {
		h.raced(c)
	} else {
		h.unlockCache(h.markDirty(r, offset))
	}
	return nil
}

// FreeSlice implements mpool.FreeSlicePool.
//
//go:norace
func (h *Heap) FreeSlice(mem []byte) error {
	data := unsafe.Pointer(unsafe.SliceData(mem))
	proc.Releasing(data)
	c := h.caches.of(proc.LockP())
	if c == nil || cap(mem) == 0 {
		proc.UnlockP()
		return h.lookupAndFree(mem)
	}
	r := c.recent
	if r == nil || !r.Contains(uintptr(r.offset(data))) || r.Owner() != h.owner() {
		if r, _ = h.regionAt(uintptr(data)); r != nil && r.Owner() != h.owner() {
			r = nil // see lost.go
		}
		c.recent = r
	}
	if r != nil {
		offset := r.offset(data)
		if s := r.SpanAt(offset >> format.UnitShift); s.MayStartBlock(offset) {
			bin, e := c.bin(s.Class()), r.Entry(s.Class(), offset)
			top, w := bin.top, e.Load()
			free := w.Freed() | h.cached
			if w.InClass(s.Class()).As(h.held) == w && s.Current() && bin.canPush(top) && e.CAS(w, free) {
				bin.pushAt(top, hint{addressOf(r), addressOf((*byte)(data)), addressOf(e), free})
				if free.Cached() {
					if bin.closed() {
						return h.announce(c, r, offset)
					}
				} else if !r.IsDirty(offset) {
					return h.announce(c, r, offset)
				}
				proc.UnlockP()
				return nil
			}
		}
	}
	proc.UnlockP()
	return h.lookupAndFree(mem)
}

// lookupAndFree looks again if another call ends the hold first, since a peer may have
// several holds on one block.
func (h *Heap) lookupAndFree(mem []byte) error {
	var tried mpool.Buffer
	for {
		b, err := h.Lookup(mem)
		if err != nil {
			return err
		}
		if err = h.Free(b); b == tried || !errors.Is(err, mpool.ErrStale) {
			return err
		}
		tried = b
	}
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
	class := free.Class()
	if class >= format.ExactClass || r.lost() || !c.tryLock() {
		r.OfferBlock(offset)
		return h.markDirty(r, offset)
	}
	b := &c.bins[class]
	opened := c.open(b)
	if !b.canPush(b.top) {
		b.spill()
	}
	b.push(r.hint(offset, r.Entry(class, offset), free))
	c.unlock()
	return h.markDirty(r, offset) || opened && h.wakeWord.Disarm()
}

// markDirty sends the next sweep to a freed block, and reports whether it
// disarmed the wake word. A sleeper has swept, so the first free that it waits for gets here.
func (h *Heap) markDirty(r *region, offset int) bool {
	return r.Dirty.Add(offset>>format.UnitShift) && h.wakeWord.Disarm()
}
