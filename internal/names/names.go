// Package names is the protocol of a segment's names: how one is added, replaced and removed,
// and what to do when a peer has died. Package store is the policy on top of it, and package
// format has the structures and the search.
//
// The names are a lock-free list (Harris's, with versions in place of a collector). An entry
// does not change while it is in the list, so a reader sees one whole or not at all.
//
//	unused → claimed → linked → removed → unused
//
// One compare-and-swap decides each call. To add a name, it is that of the link before the new
// entry. To remove one, it is that of the entry's own link, which becomes removed. To replace one,
// the same swap also points the old entry at the new one.
//
// A name is a hold on a shared block, counted in the block's record as a message is. The hold
// begins before the entry is linked, and ends once the entry has left the list.
//
// # Why a peer may stop or die anywhere
//
// A node that is claimed or removed names the peer that has more to do to it, and nobody waits for
// that. Others treat a claimed node that they meet in the list as linked, and unlink a removed
// one. Recovery looks for a dead peer's claimed node in the list: the call took effect if it
// is there, and otherwise the entry is freed.
//
// An entry can also say that a peer is loading its name. It has no block, and recovery removes it.
package names

import (
	"sync/atomic"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/wake"
)

// Area is one peer's access to the names. Its callers keep the metadata mapped.
type Area struct {
	*format.NameArea
	Meta *format.Meta
	Slot int

	// Commit backs a part of the area.
	Commit func(offset, size int) error
	// FreeIfUnheld frees a shared block that nothing holds.
	FreeIfUnheld func(*format.Record)

	vacant atomic.Int64 // where to look first for an unused entry
}

// AwaitLoads asks for this peer's listeners to be woken when any load ends.
func (a *Area) AwaitLoads() { format.Bitmap(a.Waiters[:]).Set(a.Slot) }

// wakeWaiters can be lost with its peer, so waiters also poll.
func (a *Area) wakeWaiters() {
	peers := format.Bitmap(a.Waiters[:])
	for peer := peers.NextSet(0, format.MaxPeers); peer < format.MaxPeers; peer = peers.NextSet(peer+1, format.MaxPeers) {
		peers.Clear(peer)
		wake.Peer(&a.Meta.Header.Slots[peer].Wake)
	}
}
