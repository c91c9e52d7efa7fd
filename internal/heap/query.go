package heap

import (
	"errors"
	"fmt"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// AddStats implements core.Allocator.
func (h *Heap) AddStats(stats *mpool.Stats) error {
	if err := h.recoverInSteps(); err != nil {
		return err
	}
	if err := h.beginWalk(); err != nil {
		return err
	}
	defer h.endWalk()
	for _, r := range h.allRegions() {
		stats.CommittedBytes += int64(r.Backed.Count(0, r.NumUnits())) << format.UnitShift
		live, transit := r.CountBlocks()
		stats.LiveBuffers += live.Buffers
		stats.LiveBytes += live.Bytes
		stats.TransitBuffers += transit.Buffers
		stats.TransitBytes += transit.Bytes
	}
	stats.LargestFreeRunBytes = h.largestFreeRun(stats.CapacityBytes, nil)
	h.peers.AddStats(stats)
	metadata, err := h.supply.metadataBytes()
	stats.MetadataBytes = int64(metadata)
	return err
}

// largestFreeRun counts what a private heap has yet to map as one run, with the empty
// regions, which it would unmap to make room. The blocks at the addresses in quarantined
// count as free. The caller has begun a walk.
func (h *Heap) largestFreeRun(capacity int64, quarantined map[uintptr]bool) (largest int64) {
	if capacity == 0 {
		return 0
	}
	unmapped := capacity
	for _, r := range h.allRegions() {
		_, run := r.FreeSpace(func(offset int) bool { return quarantined[uintptr(r.base)+uintptr(offset)] })
		if size := int64(r.Size()); run < size {
			unmapped -= size
		}
		if !r.lost() {
			largest = max(largest, run)
		}
	}
	return max(largest, unmapped)
}

// Lookup implements mpool.LookupPool.
func (h *Heap) Lookup(mem []byte) (mpool.Buffer, error) {
	if h.lockCache() == nil {
		return mpool.Buffer{}, core.ErrClosed
	}
	if cap(mem) == 0 {
		proc.UnlockP()
		return mpool.Buffer{}, nil
	}
	if r, offset := h.regionAt(raw.Addr(mem)); r != nil {
		return h.lookupIn(r, offset, mem)
	}
	proc.UnlockP()
	return mpool.Buffer{}, core.NotABuffer(mem)
}

// lookupIn is called with the P locked, and unlocks it.
func (h *Heap) lookupIn(r *region, offset int, mem []byte) (mpool.Buffer, error) {
	s := r.SpanAt(offset >> format.UnitShift)
	if s.StartsBlock(offset) {
		e := r.Entry(s.Class(), offset)
		if w, ok := h.holder(e.Load()); ok && s.AllowsClass(w.Class()) {
			b := r.buffer(offset, s.SizeOf(e.LoadNote()), w)
			proc.UnlockP()
			return b.Public(), nil
		}
	}
	proc.UnlockP()
	if s.HasBlocks() && !s.StartsBlock(offset) {
		return mpool.Buffer{}, core.NotABuffer(mem)
	}
	if b, ok := h.peers.Lookup(offset); ok {
		return b.Public(), nil
	}
	return mpool.Buffer{}, core.NotHeld(mem)
}

// Position implements core.Allocator.
func (h *Heap) Position(b raw.Buffer) (*core.Mapping, int, error) {
	if err := h.verify(b, false); err != nil {
		return nil, 0, err
	}
	return regionOf(b).mapping, regionOf(b).offset(b.Data), nil
}

// Check verifies a heap on which no call is in progress. Errors match mpool.ErrCorrupt.
func (h *Heap) Check() error {
	if err := h.lock(); err != nil {
		return err
	}
	defer h.mu.Unlock()
	var errs []error
	_, quiet := h.peers.(noPeers)
	for _, r := range h.allRegions() {
		for _, problem := range r.Check(format.Areas{}, quiet) {
			errs = append(errs, fmt.Errorf("%w: %s", mpool.ErrCorrupt, problem))
		}
	}
	return errors.Join(errs...)
}
