package heap

import (
	"fmt"
	"unsafe"

	"github.com/mcapool/mcapool/mpool"
)

// The holders of a shared block are a set of peers and never a count, since
// nobody could tell whether a dead peer had counted itself out.
//
// An importer adds itself to the set and then advances the record's version. A
// leaver removes itself, reads the version, finds the set empty and swaps that
// version. One of the two swaps fails, so a block is not freed under an importer.

// recordProbes is how many records in use are tried before more are backed.
const recordProbes = 64

func (r *record) holderSet() bitmap { return r.holders[:] }

// names reports whether the record describes this block.
func (r *record) names(offset int, w blockWord) bool {
	return blockWord(r.word.load()) == w && r.offset.load() == uint64(offset)
}

// heldOnlyBy reports whether no peer but the given one holds the block.
func (r *record) heldOnlyBy(peer int) bool {
	set := r.holderSet()
	return set.nextSet(0, peer) == peer && set.nextSet(peer+1, MaxPeers) == MaxPeers
}

// own takes an open record in peer's name, if ready holds for one version of it.
func (r *record) own(peer int, ready func() bool) bool {
	for {
		w := r.load()
		if w.state() != recordOpen || !ready() {
			return false
		}
		if r.swap(w, w.then(recordOwned, peer)) {
			return true
		}
	}
}

// discard makes an owned record unused. The word goes first, so that it is never
// seen beside another block's offset.
func (r *record) discard() {
	r.word.store(0)
	r.control.store(uint64(r.load().then(recordUnused, 0)))
}

// enter adds peer to the holders, if the record still describes the block.
func (h *Heap) enter(rec *record, offset int, w blockWord) bool {
	if !rec.names(offset, w) {
		return false
	}
	rec.holderSet().set(h.peer)
	for {
		control := rec.load()
		if control.state() != recordOpen || !rec.names(offset, w) {
			// The last holder of the record's next block may have seen this peer's bit.
			h.leave(rec)
			return false
		}
		if rec.swap(control, control.then(recordOpen, 0)) {
			return true
		}
	}
}

// leave removes this peer from the holders.
func (h *Heap) leave(rec *record) {
	rec.holderSet().clear(h.peer)
	h.settle(rec, h.peer)
}

// settle frees a record's block, in peer's name, if nobody holds it.
func (h *Heap) settle(rec *record, peer int) {
	if rec.own(peer, func() bool { return rec.holderSet().nextSet(0, MaxPeers) == MaxPeers }) {
		h.dissolve(rec)
	}
}

// dissolve frees an owned record, and its block if that is still shared.
func (h *Heap) dissolve(rec *record) {
	r, offset, w := h.shared(), rec.offset.load(), blockWord(rec.word.load())
	if w.state() == blockShared && offset < uint64(r.size()) {
		h.freeAndOffer(r, int(offset), w)
	}
	rec.discard()
}

// newRecord takes an unused record in this peer's name. The caller holds holds.mu.
func (h *Heap) newRecord() (int, error) {
	r := h.shared()
	for {
		records := r.records()
		if i, ok := h.probeRecords(records, recordProbes); ok {
			return i, nil
		}
		more := min(minRecords, len(r.record)-len(records))
		var err error
		if more > 0 {
			size := int(unsafe.Sizeof(record{}))
			err = h.segment.CommitMeta(r.layout.recordTable+len(records)*size, more*size)
		} else {
			err = fmt.Errorf("%w: all %d share records of this pool are in use: free shared buffers, use Transfer, which needs none, or raise %s",
				mpool.ErrNoMemory, len(records), h.limits.Parameter)
		}
		if err != nil {
			if i, ok := h.probeRecords(records, len(records)); ok {
				return i, nil
			}
			return 0, err
		}
		r.header.recordsUsed.raise(uint64(len(records) + more))
		h.holds.nextRecord = len(records)
	}
}

func (h *Heap) probeRecords(records []record, probes int) (int, bool) {
	for range probes {
		i := h.holds.nextRecord % len(records)
		if w := records[i].load(); w.state() == recordUnused && records[i].swap(w, w.then(recordOwned, h.peer)) {
			h.holds.nextRecord = i // it is likely to be the first that is free again
			return i, true
		}
		h.holds.nextRecord = i + 1
	}
	return 0, false
}
