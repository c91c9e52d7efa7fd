package heap

// Shutdown implements core.Allocator.
func (h *Heap) Shutdown() error { return h.supply.shutdown() }

// stop takes h.mu, and returns once nothing else in the heap touches the metadata.
func (h *Heap) stop() {
	h.awaitWalks()
	h.mu.Lock()
	h.dropCaches()
	if h.decay.timer != nil {
		h.decay.timer.Stop()
	}
}

// leaksIn returns the buffers in r that this peer alone still holds.
func (h *Heap) leaksIn(r *region) (leaked [][]byte) {
	for s := range r.BlockSpans() {
		for offset, e := range s.Blocks() {
			if _, ok := h.holder(e.Load()); ok {
				leaked = append(leaked, r.mapping.Data[offset:][:s.SizeOf(e.LoadNote())])
			}
		}
	}
	return leaked
}

func (h *Heap) endRegion(r *region, leaked [][]byte) error {
	r.Keys.Store(nil)
	if len(leaked) == 0 && !h.Pins.Guard.Any() {
		return r.mapping.Unmap()
	}
	return r.mapping.Abandon(leaked)
}
