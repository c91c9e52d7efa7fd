package heap

import (
	"errors"
	"slices"
	"time"
)

// reap takes back what dead peers held and transfers that have expired, and
// reports whether there was any. The caller holds h.mu.
func (h *Heap) reap() (bool, error) {
	if h.segment == nil {
		return false, nil
	}
	// Locks have the last word: a vigil may be damaged, or date from before a restart.
	trustVigils := time.Since(h.locksTested) < PollInterval
	if !trustVigils {
		h.locksTested = time.Now()
	}
	r := h.shared()
	slots := r.slots()
	var suspects []int
	overdue := tick(r.header.earliest.load()).passed()
	for i := range slots {
		if i == h.peer || !slots[i].occupied() {
			continue
		}
		overdue = overdue || slots[i].expiring.load() != 0
		if trustVigils && slots[i].surelyAlive() {
			continue
		}
		if alive, err := h.segment.Locks.IsLocked(i); err != nil {
			return false, err
		} else if !alive {
			suspects = append(suspects, i)
		}
	}
	if len(suspects) == 0 && !overdue {
		return false, nil
	}
	// The work shows before the lock makes the dead peer look alive.
	h.beginWork()
	defer h.endWork()
	var dead peerSet
	suspected := len(suspects)
	var err error
	// Holding the lock keeps a new peer, and another recovery, out of the slot.
	locked := slices.DeleteFunc(suspects, func(i int) bool {
		ok, failure := h.segment.Locks.TryLock(i)
		if err = errors.Join(err, failure); ok {
			slots[i].vigil.store(0)
			dead.add(i)
		}
		return !ok
	})
	reaped := h.reclaim(&dead, senderKilled)
	for _, i := range locked {
		if slots[i].occupied() { // or else it left in good order, just before the lock was tried
			r.header.recoveries.advance()
		}
		err = errors.Join(err, h.vacate(i))
	}
	return reaped || len(locked) < suspected, err
}

// reapNow is reap for a caller that holds no lock, and has an error of its own
// to report if nothing comes of it.
func (h *Heap) reapNow() bool {
	if h.lock() != nil {
		return false
	}
	defer h.mu.Unlock()
	reaped, _ := h.reap()
	return reaped
}

// reclaim removes every trace of the given peers, whose slots' locks the caller
// holds, and frees the transfers that have expired. It reports whether there
// were any of either. The peers' own transfers stay, marked with how they went.
func (h *Heap) reclaim(gone *peerSet, how senderWord) bool {
	r := h.shared()
	anyGone := *gone != peerSet{}
	changed := anyGone
	if anyGone {
		records := r.records()
		for i := range records {
			if i%minRecords == 0 {
				h.pulse()
			}
			h.reclaimRecord(&records[i], gone)
		}
	}
	if expiring := &r.header.slots[h.peer].expiring; tick(r.header.earliest.load()).passed() {
		expiring.store(1)
		defer expiring.store(0)
		r.header.earliest.store(0)
	}
	for s := range r.spans() {
		h.pulse()
		if s.cut() && r.reclaimBlocks(s, gone, how) {
			changed = true
		}
		if state := s.word.state(); (state == unitClaimed || state == unitBusy) && gone.has(s.word.peer()) {
			s.finish()
		} else if anyGone {
			r.dirty.add(s.head) // the peer may have died between a free and its mark
		}
	}
	if changed {
		r.header.releases.advance()
		h.announce()
	}
	return changed
}

func (h *Heap) reclaimRecord(rec *record, gone *peerSet) {
	for i, peers := range gone {
		if rec.holders[i].load()&peers != 0 {
			rec.holders[i].clear(peers)
		}
	}
	if w := rec.load(); w.state() == recordOwned && gone.has(w.peer()) {
		h.dissolve(rec)
	} else {
		h.settle(rec, h.peer)
	}
}

func (r *region) reclaimBlocks(s span, gone *peerSet, how senderWord) (freed bool) {
	for offset, e := range s.blocks() {
		switch w := e.load(); {
		case w.owned() && gone.has(w.peer()) && e.swap(w, w.freed()):
			r.dirty.add(offset >> unitShift)
			freed = true
		case w.state() != blockTransit:
		case deadlineOf(e.loadNote()).passed():
			freed = r.expire(offset, w) || freed
		default:
			if deadline := deadlineOf(e.loadNote()); deadline != 0 {
				r.expectExpiry(deadline)
			}
			if gone.has(w.peer()) {
				r.markSender(s.class(), offset, w, how)
			}
		}
	}
	return freed
}

// finish ends the change that a dead peer was making to a span.
func (s span) finish() {
	s.r.releaseUnmarked(s.head, s.head+s.length())
	if !s.cut() {
		s.release()
		return
	}
	if s.class() == exactClass { // Realloc may have been moving its end
		s.become(unitBusy, s.word.peer(), exactClass, s.length())
		s.r.used.setRange(s.head, s.head+s.units())
		s.releaseTails(max(s.r.backed.nextClear(s.head, s.head+s.units())-s.head, 1))
		s.become(unitBusy, s.word.peer(), exactClass, s.length())
	}
	s.retire()
}
