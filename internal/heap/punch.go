package heap

import (
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/sys/libc"
)

// A hole that one peer punches changes the pages of every peer, and a registration
// cache such as UCX's sees nothing of it. So the header counts the holes, and a peer
// whose count is behind invalidates its mapping before it grants a block. Alloc's
// fast path need not look: a hint fails once its span has gone, as it must for a hole.

// missedPunches is for a caller that has locked its P.
func (h *Heap) missedPunches() bool { return h.peers.Punches() != h.punchesSeen.Load() }

// invalidatePunched is for a caller that has not.
func (h *Heap) invalidatePunched() {
	if h.lockCache() == nil {
		return
	}
	punches := h.peers.Punches()
	proc.UnlockP()
	if punches != h.punchesSeen.Load() {
		libc.Invalidate(h.allRegions()[0].mapping.Data)
		h.punchesSeen.Store(punches)
	}
}
