package heap

import (
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// Stats implements mpool.StatsPool.
func (h *Heap) Stats() (mpool.Stats, error) {
	if err := h.lock(); err != nil {
		return mpool.Stats{}, err
	}
	defer h.mu.Unlock()
	if _, err := h.reap(); err != nil {
		return mpool.Stats{}, err
	}
	stats := mpool.Stats{CapacityBytes: int64(h.limits.Capacity), Refusals: h.refusals.Load(), Waits: h.waits.Load(), Peers: 1}
	for _, r := range h.allRegions() {
		stats.CommittedBytes += int64(r.backed.count(0, len(r.units))) << unitShift
		live, transit := r.tally()
		stats.LiveBuffers += live.Buffers
		stats.LiveBytes += live.Bytes
		stats.TransitBuffers += transit.Buffers
		stats.TransitBytes += transit.Bytes
	}
	if h.segment != nil {
		r := h.shared()
		stats.Recoveries = int64(r.header.recoveries.load())
		stats.TransitExpiries = int64(r.header.expiries.load())
		stats.Unlinked = h.segment.Unlinked()
		for i := range r.slots() {
			if i != h.peer && r.header.slots[i].occupied() {
				stats.Peers++
			}
		}
	}
	h.pins.AddStats(&stats)
	return stats, nil
}

// tally counts the blocks that a caller holds or has transferred, and those of them that are in transit.
func (r *region) tally() (live, transit Tally) {
	r.liveBlocks(func(w blockWord, size int) {
		if w.state() != blockWithheld {
			live.Add(size)
		}
		if w.state() == blockTransit {
			transit.Add(size)
		}
	})
	return live, transit
}

// liveBlocks visits them, and only counts the transfers that have expired.
func (r *region) liveBlocks(visit func(w blockWord, size int)) (expired int64) {
	for s := range r.spans() {
		if !s.cut() {
			continue
		}
		for _, e := range s.blocks() {
			if w := e.load(); e.expired(w) {
				expired++
			} else if w.live() {
				visit(w, s.sizeOf(e.loadNote()))
			}
		}
	}
	return expired
}

// Lookup implements mpool.LookupPool.
func (h *Heap) Lookup(mem []byte) (mpool.Buffer, error) {
	if h.pin() == nil {
		return mpool.Buffer{}, ErrClosed
	}
	if cap(mem) == 0 {
		proc.Unpin()
		return mpool.Buffer{}, nil
	}
	if r, offset := h.regionAt(raw.Addr(mem)); r != nil {
		return h.lookupIn(r, offset, mem)
	}
	proc.Unpin()
	return mpool.Buffer{}, NotABuffer(mem)
}

// lookupIn is called pinned, and unpins.
func (h *Heap) lookupIn(r *region, offset int, mem []byte) (mpool.Buffer, error) {
	s := r.spanAt(offset >> unitShift)
	if s.startsBlock(offset) {
		e := r.entry(s.class(), offset)
		if w, ok := h.holder(e.load()); ok && s.admits(w.class()) {
			b := r.buffer(offset, s.sizeOf(e.loadNote()), w)
			proc.Unpin()
			return b.Public(), nil
		}
	}
	proc.Unpin()
	if s.cut() && !s.startsBlock(offset) {
		return mpool.Buffer{}, NotABuffer(mem)
	}
	if err := h.lockHolds(); err != nil {
		return mpool.Buffer{}, err
	}
	defer h.holds.mu.Unlock()
	if block := h.holds.blocks[offset]; len(block.words) > 0 {
		return r.buffer(offset, block.size, block.words[0]).Public(), nil
	}
	return mpool.Buffer{}, notHeld(mem)
}

// Locate implements mpool.LocatePool.
func (h *Heap) Locate(buffer mpool.Buffer) (mpool.Location, error) {
	b := raw.OpenBuffer(buffer)
	if err := h.verify(b, false); err != nil {
		return mpool.Location{}, err
	}
	r := regionOf(b)
	path, err := r.Backing.Path()
	if err != nil {
		return mpool.Location{}, err
	}
	return mpool.Location{Path: path, Offset: r.Offset + int64(r.offset(b.Data)), Size: b.Size}, nil
}
