package heap

import (
	"errors"

	"github.com/mcapool/mcapool/internal/sys"
)

// Close is Finalize, to be called once. Afterwards a shared heap's metadata is
// the caller's to unmap. It is no method, so that a pool does not pass for an
// io.Closer.
func Close(h *Heap) error {
	h.closed.Store(true)
	h.growMu.Lock()
	defer h.growMu.Unlock()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.holds.mu.Lock()
	defer h.holds.mu.Unlock()
	h.dropCaches()
	h.dismissWaiters()
	if h.decay.timer != nil {
		h.decay.timer.Stop()
	}

	if h.segment == nil {
		h.sweep() // so that a region with a leak keeps few other pages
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

// leaksIn returns the buffers in r that this peer still holds.
func (h *Heap) leaksIn(r *region) (leaked [][]byte) {
	for s := range r.spans() {
		if !s.cut() {
			continue
		}
		for offset, e := range s.blocks() {
			if w := e.load(); w.state() == blockHeld && w.peer() == h.peer && !h.withheld.has(r.Data[offset:]) {
				leaked = append(leaked, r.Data[offset:][:s.sizeOf(e.loadNote())])
			}
		}
	}
	for offset, block := range h.holds.blocks {
		leaked = append(leaked, r.Data[offset:][:block.size])
	}
	return leaked
}

func (h *Heap) closeRegion(r *region, leaked [][]byte) (err error) {
	r.Origin.Keys.Store(nil)
	if len(leaked) == 0 {
		err = r.Backing.Unmap()
	} else {
		if h.segment == nil {
			_, err = h.releaseVacant(r)
		}
		err = errors.Join(err, r.Backing.Abandon(leaked))
	}
	if h.segment == nil {
		return errors.Join(err, sys.Unmap(r.meta))
	}
	if errors.Is(err, ErrStillShared) {
		return err
	}
	// Only now that the data is out of this process's reach may others have its blocks.
	h.endVigil()
	var self peerSet
	self.add(h.peer)
	h.beginWork()
	h.reclaim(&self, senderLeft)
	return errors.Join(err, h.vacate(h.peer))
}
