package heap

import "errors"

// reap takes back what dead peers held and transfers that have expired, and
// reports whether it looked for either. The caller holds h.mu.
func (h *Heap) reap() (bool, error) {
	if h.segment == nil {
		return false, nil
	}
	r := h.shared()
	var dead peerSet
	var locked []int
	var err error
	slots := r.slots()
	for i := range slots {
		if i == h.peer || !slots[i].occupied() {
			continue
		}
		// Holding the lock keeps a new peer, and another recovery, out of the slot.
		ok, failure := h.segment.Locks.TryLock(i)
		if err = failure; err != nil {
			break
		}
		if ok {
			if locked = append(locked, i); len(locked) == 1 {
				h.beginWork()
			}
			dead.add(i)
		}
	}
	if len(locked) == 0 {
		if !tick(r.header.earliest.load()).passed() {
			return false, err
		}
		h.beginWork()
	}
	defer h.endWork()
	h.reclaim(&dead)
	for _, i := range locked {
		if slots[i].occupied() { // or else it left in good order, just before the lock was tried
			r.header.recoveries.advance()
		}
		err = errors.Join(err, h.vacate(i))
	}
	return true, err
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
// holds, and frees the transfers that have expired.
func (h *Heap) reclaim(gone *peerSet) {
	r := h.shared()
	pulse := &r.header.slots[h.peer].pulse
	anyGone := *gone != peerSet{}
	if anyGone {
		records := r.records()
		for i := range records {
			h.reclaimRecord(&records[i], gone)
		}
	}
	r.header.earliest.store(0)
	for s := range r.spans() {
		pulse.v.Add(1) // a sign of life, and no step: nothing depends on its value
		if s.cut() {
			r.reclaimBlocks(s, gone)
		}
		if state := s.word.state(); (state == unitClaimed || state == unitBusy) && gone.has(s.word.peer()) {
			s.finish()
		} else if anyGone {
			r.dirty.add(s.head) // the peer may have died between a free and its mark
		}
	}
	r.header.releases.advance()
	h.announce()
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

func (r *region) reclaimBlocks(s span, gone *peerSet) {
	for offset, e := range s.blocks() {
		w := e.load()
		lost := w.state() == blockHeld && gone.has(w.peer())
		if w.state() == blockTransit {
			deadline := deadlineOf(e.loadNote())
			if lost = deadline.passed(); !lost && deadline != 0 {
				r.expectExpiry(deadline)
			}
		}
		if lost && e.swap(w, w.freed()) {
			r.dirty.add(offset >> unitShift)
		}
	}
}

// finish ends the change that a dead peer was making to a span.
func (s span) finish() {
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
