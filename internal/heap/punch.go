package heap

import (
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/sys/libc"
)

// A hole that one peer punches changes the pages of every peer, and a registration
// cache such as UCX's sees nothing of it. So the header counts the holes, and a peer
// whose count is behind invalidates its mapping before it grants a block. Alloc's
// fast path need not look: a hint fails once its span has gone, as it must for a hole.

// release returns the pages of units that this peer has claimed. The count comes
// first, in case the peer dies.
func (r *region) release(offset, size int) (bool, error) {
	r.header.punches.advance()
	return r.Backing.Release(offset, size)
}

// missedPunches is for a caller that is pinned.
func (h *Heap) missedPunches() bool {
	return h.segment != nil && h.shared().header.punches.load() != h.punchesSeen.Load()
}

// invalidatePunched is for a caller that is not pinned.
func (h *Heap) invalidatePunched() {
	if h.segment == nil || h.pin() == nil {
		return
	}
	r := h.shared()
	punches := r.header.punches.load()
	proc.Unpin()
	if punches != h.punchesSeen.Load() {
		libc.Invalidate(r.Data)
		h.punchesSeen.Store(punches)
	}
}
