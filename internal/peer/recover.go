package peer

import (
	"errors"
	"slices"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/proc"
)

// Recover takes back what dead peers held and transfers that have expired, and
// reports whether there was any.
func (p *Peer) Recover() (bool, error) {
	// Locks have the last word: a robust futex may be damaged, or date from before a restart.
	trustFutexes := p.line.sparesLocks(p.locksTested) || proc.Now().Sub(p.locksTested).Abs() < core.PollInterval
	if !trustFutexes {
		p.locksTested = proc.Now()
	}
	r := p.meta
	slots := r.Slots()
	var suspects []int
	overdue := format.Tick(r.Header.Earliest.Load()).Passed()
	for i := range slots {
		if i == p.Slot || !slots[i].Occupied() {
			continue
		}
		overdue = overdue || slots[i].Expiring.Load() != 0
		if trustFutexes && slots[i].SurelyAlive() {
			continue
		}
		if alive, err := p.IsLocked(i); err != nil {
			return false, err
		} else if !alive {
			suspects = append(suspects, i)
		}
	}
	if len(suspects) == 0 && !overdue {
		return false, nil
	}
	// The work shows before the lock makes the dead peer look alive.
	p.BeginWork()
	defer p.EndWork()
	var dead peerSet
	suspected := len(suspects)
	var err error
	// Holding the lock keeps a new peer, and another recovery, out of the slot.
	locked := slices.DeleteFunc(suspects, func(i int) bool {
		ok, failure := p.TryLock(i)
		if err = errors.Join(err, failure); ok {
			slots[i].Robust.Store(0)
			dead.add(i)
		}
		return !ok
	})
	freed := p.reclaim(&dead, format.SenderKilled)
	for _, i := range locked {
		if slots[i].Occupied() { // or else it left in good order, just before the lock was tried
			r.Header.Recoveries.Advance()
		}
		err = errors.Join(err, p.vacate(i))
	}
	return freed || len(locked) < suspected, err
}

// reclaim removes every trace of the given peers, whose slots' locks the caller
// holds, and frees the transfers that have expired. It reports whether there
// were any of either. The peers' own transfers stay, marked with how they went.
func (p *Peer) reclaim(gone *peerSet, how format.SenderWord) bool {
	r := p.meta
	anyGone := *gone != peerSet{}
	changed := anyGone
	if anyGone {
		records := r.Records()
		for i := range records {
			if i%1024 == 0 {
				p.Heartbeat()
			}
			p.reclaimRecord(&records[i], gone)
		}
	}
	if expiring := &r.Header.Slots[p.Slot].Expiring; format.Tick(r.Header.Earliest.Load()).Passed() {
		expiring.Store(1)
		defer expiring.Store(0)
		r.Header.Earliest.Store(0)
	}
	for s := range r.Spans() {
		p.Heartbeat()
		if s.HasBlocks() && reclaimBlocks(r, s, gone, how) {
			changed = true
		}
		if state := s.Word.State(); (state == format.UnitClaimed || state == format.UnitBusy) && gone.has(s.Word.Peer()) {
			p.repairSpan(s)
		} else if anyGone {
			r.Dirty.Add(s.Head) // the peer may have died between a free and its mark
		}
	}
	if changed {
		r.Header.Releases.Advance()
		p.wakeWaiters()
	}
	return changed
}

func (p *Peer) reclaimRecord(rec *format.Record, gone *peerSet) {
	for i, peers := range gone {
		if rec.Holders[i].Load()&peers != 0 {
			rec.Holders[i].Clear(peers)
		}
	}
	if w := rec.Load(); w.State() == format.RecordOwned && gone.has(w.Peer()) {
		p.freeRecord(rec)
	} else {
		p.freeIfUnheld(rec, p.Slot)
	}
}

func reclaimBlocks(r *format.Meta, s format.Span, gone *peerSet, how format.SenderWord) (freed bool) {
	for offset, e := range s.Blocks() {
		switch w := e.Load(); {
		case w.Owned() && gone.has(w.Peer()) && e.CAS(w, w.Freed()):
			r.Dirty.Add(offset >> format.UnitShift)
			freed = true
		case w.State() != format.BlockTransit:
		case format.DeadlineOf(e.LoadNote()).Passed():
			freed = r.Expire(offset, w) || freed
		default:
			if deadline := format.DeadlineOf(e.LoadNote()); deadline != 0 {
				r.ExpectExpiry(deadline)
			}
			if gone.has(w.Peer()) {
				r.MarkSender(s.Class(), offset, w, how)
			}
		}
	}
	return freed
}

// repairSpan ends the change that a dead peer was making to a span.
func (p *Peer) repairSpan(s format.Span) {
	p.region.ReleaseUnmarked(s.Head, s.Head+s.Length())
	if !s.HasBlocks() {
		s.Release()
		return
	}
	if s.Class() == format.ExactClass { // Realloc may have been moving its end
		s.SetState(format.UnitBusy, s.Word.Peer(), format.ExactClass, s.Length())
		s.Meta.Used.SetRange(s.Head, s.Head+s.Units())
		s.ReleaseTails(max(s.Meta.Backed.NextClear(s.Head, s.Head+s.Units())-s.Head, 1))
		s.SetState(format.UnitBusy, s.Word.Peer(), format.ExactClass, s.Length())
	}
	s.Retire()
}
