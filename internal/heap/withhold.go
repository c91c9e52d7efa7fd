package heap

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// A device may go on writing to memory that could not be unpinned, so a block with
// any of it is withheld: Free ends the caller's hold, and the heap keeps the block.
// The fast paths test nothing for this. The first such failure empties Heap.near
// for good, which sends every call to the slow ones.

type withheld struct {
	any    atomic.Bool // set under Heap.cacheMu
	blocks sync.Map    // the size of each, by its address
}

// noteStuck is told of all memory in the process that could not be unpinned.
func (h *Heap) noteStuck(mem []byte) {
	h.cacheMu.Lock()
	defer h.cacheMu.Unlock()
	for _, r := range h.allRegions() {
		if !raw.Overlaps(mem, raw.Addr(r.Data), len(r.Data)) {
			continue
		}
		r.stuck = append(r.stuck, mem)
		h.withheld.any.Store(true)
		for p := range h.near {
			h.near[p].Store(nil)
		}
	}
}

// stuck reports whether b's block must be withheld. The goroutine is not pinned.
func (h *Heap) stuck(b raw.Buffer) bool { return h.withheld.any.Load() && h.findStuck(b) }

func (h *Heap) findStuck(b raw.Buffer) bool {
	if !b.Origin.OwnedBy(h.owner()) {
		return false
	}
	h.cacheMu.Lock()
	defer h.cacheMu.Unlock()
	size := max(b.Size, blockWord(b.Word).class().size())
	return slices.ContainsFunc(regionOf(b).stuck, func(mem []byte) bool { return raw.Overlaps(mem, uintptr(b.Data), size) })
}

// withhold is Free for a block that is stuck.
func (h *Heap) withhold(b raw.Buffer) error {
	if _, err := h.seize(b); err == nil {
		h.withheld.blocks.Store(uintptr(b.Data), b.Size)
		return nil
	}
	// This peer stays in the record of a block that has other holders.
	return h.withHold(b, func(sharedBlock, *record) error {
		h.holds.remove(keyOf(b))
		return nil
	})
}

func (w *withheld) has(mem []byte) bool {
	if !w.any.Load() {
		return false
	}
	_, ok := w.blocks.Load(raw.Addr(mem))
	return ok
}

// discount takes the blocks out of the live ones, since no caller holds them.
func (w *withheld) discount(stats *mpool.Stats) {
	for _, size := range w.blocks.Range {
		stats.LiveBuffers--
		stats.LiveBytes -= int64(size.(int))
	}
}

func cannotTransfer(b raw.Buffer) error {
	return fmt.Errorf("%w: %s could not be deregistered, so a device may still write to it: transfer a copy", mpool.ErrInvalid, describe(b))
}
