// Package heap is the bucket allocator, for private and shared pools alike.
//
// A heap is a list of regions, each with the metadata of package format. A private
// heap maps them as it grows. A shared heap has one, and a peer.Peer for all that
// concerns other processes.
//
// A hint is a note, in a P's cache, that some block was free. In a shared heap it
// promises nothing: any peer may take the block, so losing a process's hints loses
// nothing. A private heap instead leaves a freed block cached, which means that only
// that P may take it, and saves Alloc its compare-and-swap. flushCaches takes such
// blocks back. It needs proc.HasBarrier, without which a private heap has hints alone.
//
// An allocation tries these steps until it is served:
//
//  1. Pop a hint from this P's cache and change the block's word to held.
//  2. Refill the cache from a span that is on offer in the class's room bitmap.
//     A small pool may do so for a coarser class: see coarse.go.
//  3. Claim vacant units and open a span in them, mapping a region if need be.
//     It is not packed against a span that is empty: see grid.go.
//  4. Flush the caches, and sweep the spans that frees have marked dirty, retiring the
//     empty ones and offering the rest; recover dead peers; take a larger class.
//
// Free changes the word back with the next generation, which also catches a double
// free, and pushes a hint. Unless the block is cached, it marks the unit dirty. Every
// free block is therefore cached, or in a span that is dirty or on offer, and step 4
// need not scan a full pool to know that it is full.
//
// # Within a process
//
// A call that finds a hint or a span on offer, or frees a block that it alone holds, takes no lock.
// Opening a span, sweeping and refusing take Heap.mu, and mapping a region takes private.growMu.
// Sharing, importing and freeing a shared block take the mutex of the peer's holds.
//
// Metadata is touched only by a goroutine that has locked a P with a cache, or under
// Heap.mu, Heap.withheld.mu or the peer's table of holds, or in a walk: see steps.go. Taking
// those locks, dropping the caches and waiting until no P is locked therefore makes it safe to unmap.
package heap
