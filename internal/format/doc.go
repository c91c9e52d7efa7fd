// Package format is a heap's metadata as it is stored: its words, classes, bitmaps and
// spans, the changes that keep them valid, a checker, and a view for programs that
// do not join. These structures define it, and docs/format.md has the outline.
// Segments outlive releases, so a change to what a release has stored needs a new version.
//
// Metadata lies apart from the data, holds offsets and no pointers, and is a valid
// empty heap when it is all zeros. Its structures are:
//
//	unit    64 KiB of a region. Its word says which span it belongs to.
//	span    a run of units, cut into blocks of one size class. The first unit is
//	        its head and the others are its tails.
//	block   what a buffer holds. Its word says who holds it, and nothing else does.
//	record  the peers that hold a shared block, and counts of its messages and names.
//	slot    a peer's name. The peer is alive while it holds the slot's lock.
//
// The areas of the queues and the names follow, once a peer needs them: see [QueueArea]
// and [NameArea]. Packages mq and names have their states.
//
// # States
//
//	block   closed ⇄ free ⇄ held(peer) ⇄ in transit, or shared → free
//	        held(peer) → marked(peer) → withheld(peer) → free, while a pin reaches it
//	        held → cached → held or free, in a private heap
//	        held(peer) → queued → shared, held(peer) or free, as a message
//	head    vacant ⇄ claimed(peer) ⇄ busy(peer) ⇄ open
//	record  unused → owned(peer) ⇄ open, and owned(peer) → unused
package format
