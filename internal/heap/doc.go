// Package heap is the bucket allocator, for private and shared pools alike.
//
// A heap is a list of regions; a shared heap has one, and a private heap is the
// case of a single peer. Metadata lies apart from the data, holds offsets and no
// pointers, and is a valid empty heap when it is all zeros. Its structures are:
//
//	unit    64 KiB of a region. Its word says which span it belongs to.
//	span    a run of units, cut into blocks of one size class. The first unit is
//	        its head and the others are its tails.
//	block   what a buffer holds. Its word says who holds it, and nothing else does.
//	record  the set of peers that hold a shared block.
//	slot    a peer's name. The peer is alive while it holds the slot's lock.
//	hint    a note, in a P's cache, that some block was free. Hints are in Go
//	        memory and promise nothing, so losing them loses nothing.
//
// An allocation climbs until it is served:
//
//  1. Pop a hint from this P's cache and swap the block's word from free to held.
//  2. Refill the cache from a span that is on offer in the class's room bitmap.
//  3. Claim vacant units and open a span in them, mapping a region if need be.
//     It is not packed against a span that is empty: see grid.go.
//  4. Sweep the spans that frees have marked dirty, retiring the empty ones and
//     offering the rest; recover dead peers; settle for a larger class.
//
// Free swaps the word back with the next generation, which also catches a double
// free. It pushes a hint, and marks the unit dirty if it is not. Every free block
// therefore lies in a span that is dirty or on offer, and step 4 need not scan a
// full pool to know that it is full.
//
// # States
//
//	block   closed ⇄ free ⇄ held(peer) ⇄ in transit, or shared → free
//	        held(peer) → marked(peer) → withheld(peer) → free: see withhold.go
//	head    vacant ⇄ claimed(peer) ⇄ busy(peer) ⇄ open
//	record  unused → owned(peer) ⇄ open, and owned(peer) → unused
//
// # Why a peer may die anywhere
//
// No lock lives in shared memory. Whatever is halfway through a change carries
// the name of the peer that is changing it, from the first write to the last:
//
//   - A held, marked or withheld block names its holder, so recovery frees it.
//   - A claimed head owns the tails that point to it, and no block word. Tails
//     are claimed upwards and released downwards, so recovery releases the run.
//   - A busy head may have some blocks open and some closed. Recovery retires
//     it, or opens it again on meeting a block that somebody holds.
//   - An owned record is being attached to a block or parted from it. Recovery
//     frees the block if its word is still shared. An open record that has no
//     holders is settled by whoever sees it.
//   - The bitmaps and counters only speed searches up, and recovery marks every
//     span dirty, which rebuilds them.
//
// Recovery takes the same steps under the dead peer's name and lock, so it can
// be killed and run again.
//
// # Within a process
//
// Metadata is touched only while pinned to a P that has a cache, or under
// Heap.mu or holds.mu. Taking the locks, dropping the caches and waiting out the
// pinned goroutines therefore makes it safe to unmap.
package heap
