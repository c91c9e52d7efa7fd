package heap

import (
	"errors"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys"
)

// Close is Finalize, to be called once. A shared heap's metadata is the caller's to
// unmap once no pin reaches its blocks: see pins.Guard.Then. It is no method, so that
// a pool does not pass for an io.Closer.
func Close(h *Heap) error {
	h.closed.Store(true)
	h.growMu.Lock()
	defer h.growMu.Unlock()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.dropCaches()
	h.dismissWaiters()
	if h.decay.timer != nil {
		h.decay.timer.Stop()
	}

	if h.segment == nil {
		h.endHolds()
	} else {
		h.endCensus()
	}
	var buffers, bytes int
	var errs []error
	for _, r := range h.allRegions() {
		leaked := h.leaksIn(r)
		for _, mem := range leaked {
			buffers, bytes = buffers+1, bytes+len(mem)
		}
		errs = append(errs, h.closeRegion(r, leaked))
	}
	return errors.Join(Leak(buffers, bytes), errors.Join(errs...))
}

// endHolds keeps the end of a pin from touching the metadata.
func (h *Heap) endHolds() {
	h.holds.mu.Lock()
	defer h.holds.mu.Unlock()
	h.holds.ended = true
}

// leaksIn returns the buffers in r that this peer still holds. Its lock waits for
// the calls that began before the heap was closed.
func (h *Heap) leaksIn(r *region) (leaked [][]byte) {
	h.holds.mu.Lock()
	defer h.holds.mu.Unlock()
	for s := range r.spans() {
		if !s.cut() {
			continue
		}
		for offset, e := range s.blocks() {
			if _, ok := h.holder(e.load()); ok {
				leaked = append(leaked, r.Data[offset:][:s.sizeOf(e.loadNote())])
			}
		}
	}
	for offset, block := range h.holds.blocks {
		if len(block.words) > 0 {
			leaked = append(leaked, r.Data[offset:][:block.size])
		}
	}
	return leaked
}

func (h *Heap) closeRegion(r *region, leaked [][]byte) (err error) {
	r.Origin.Keys.Store(nil)
	guard := &h.pins.Guard
	if len(leaked) == 0 && !guard.Any() {
		err = r.Backing.Unmap()
	} else {
		err = r.Backing.Abandon(leaked)
	}
	if h.segment == nil {
		return errors.Join(err, sys.Unmap(r.meta))
	}
	if errors.Is(err, ErrStillShared) {
		return err
	}
	// Only now that the data is out of this process's reach may others have its blocks.
	h.endVigil()
	if guard.Any() {
		for _, mem := range leaked {
			h.freeLeak(r, int(raw.Addr(mem)-uintptr(r.base)))
		}
	}
	return errors.Join(err, guard.Then(h.leaveSegment))
}

// freeLeak gives up a leaked block, for a peer that must stay for the sake of others
// that are pinned. A pin still reaches the segment's pages, not their private copy.
func (h *Heap) freeLeak(r *region, offset int) {
	h.holds.mu.Lock()
	if block, shared := h.holds.blocks[offset]; shared {
		serial := h.holds.keep(offset, block)
		h.holds.mu.Unlock()
		h.leaveWhenUnpinned(offset, serial)
		return
	}
	h.holds.mu.Unlock()
	e := r.entry(r.spanAt(offset>>unitShift).class(), offset)
	w := e.load().withheld()
	e.word.store(uint64(w))
	h.freeWhenUnpinned(r, offset, w)
}

// leaveSegment gives up the slot, unless a pin is stuck. The slot's lock then keeps
// those blocks until the process ends, which ends the pin too.
func (h *Heap) leaveSegment() error {
	if h.pins.Guard.Any() {
		return nil
	}
	h.endHolds()
	var self peerSet
	self.add(h.peer)
	h.beginWork()
	h.reclaim(&self, senderLeft)
	return h.vacate(h.peer)
}
