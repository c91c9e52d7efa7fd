package heap

import (
	"fmt"
	"unsafe"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// A region is lost when the process that pinned it dies. No other can pin it, so it
// grants no more blocks and is unmapped once its buffers are freed. The fast paths
// test nothing for this: the caches are dropped, the slow paths put no lost block in
// them, and the region gets another owner, which sends its Frees to the slow path.

func (r *region) lost() bool { return r.mapping.Lost() }

// lostOwner is any address of the heap's other than its own.
func (h *Heap) lostOwner() unsafe.Pointer { return unsafe.Pointer(&h.held) }

func (h *Heap) owns(b raw.Buffer) bool {
	return b.Origin.OwnedBy(h.owner()) || b.Origin.OwnedBy(h.lostOwner())
}

// retireLost is called when regions have been lost. It takes neither h.mu nor
// private.growMu, whose holders may be waiting for that process to end.
func (h *Heap) retireLost() {
	h.cacheMu.Lock()
	for _, r := range h.allRegions() {
		if r.lost() && !r.Gone() {
			r.Own(h.lostOwner())
		}
	}
	h.cacheMu.Unlock()
	h.dropCaches()
}

// atCapacity returns why the heap may not grow for size bytes.
func (h *Heap) atCapacity(size int) error {
	lost := 0
	for _, r := range h.allRegions() {
		if r.lost() {
			lost += r.Size()
		}
	}
	if lost == 0 {
		return errNoRoom
	}
	return fmt.Errorf("%w: no pinned room for %s: %s of the pool's %s lost their pins when the plugin died: free the buffers from before that, or raise %s",
		mpool.ErrNoMemory, quantity.Bytes(size), quantity.Bytes(lost), quantity.Bytes(h.Limits.Capacity), h.Limits.Parameter)
}
