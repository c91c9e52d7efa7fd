package peer

import (
	"errors"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/proc"
)

// A recovery removes every trace of some peers, whose slots' locks this peer holds, and
// frees the transfers that have expired. The peers' own transfers stay, marked with how they went.
type recovery struct {
	gone   peerSet
	how    format.SenderWord
	locked []int // the slots to vacate afterwards

	record, name, unit    int // how far it has got
	queuesDone, namesDone bool
	expiring              bool // it has set the slot's Expiring
	changed               bool // there was a peer or a transfer
	lostRace              bool // another peer has locked a dead one's slot
	err                   error
}

// What one step of a recovery looks at, at most.
const (
	stepRecords = 1024
	stepBlocks  = 4096
)

// Recover takes back what dead peers held and transfers that have expired, and
// reports whether there was any.
func (p *Peer) Recover() (bool, error) { return p.recover(func() {}) }

// RecoverInSteps is Recover that calls pause often. That may let go of the heap's lock
// for a while, and any other recovery then finishes this one first.
func (p *Peer) RecoverInSteps(pause func()) error {
	_, err := p.recover(pause)
	return err
}

func (p *Peer) recover(pause func()) (bool, error) {
	earlier, err := p.finishRecovery(pause)
	if err == nil {
		err = p.beginRecovery()
	}
	freed, finishErr := p.finishRecovery(pause)
	return earlier || freed, errors.Join(err, finishErr)
}

// finishRecovery returns once no recovery is under way.
func (p *Peer) finishRecovery(pause func()) (freed bool, err error) {
	for p.recovery != nil {
		job := p.recovery
		if p.advance(job) {
			pause()
			continue
		}
		for _, i := range job.locked {
			if p.meta.Header.Slots[i].Occupied() { // or else it left in good order, just before the lock was tried
				p.meta.Header.Recoveries.Advance()
			}
			job.err = errors.Join(job.err, p.vacate(i))
		}
		p.recovery = nil
		p.EndWork()
		return job.changed || job.lostRace, job.err
	}
	return false, nil
}

// beginRecovery sets p.recovery if there is anything to recover.
func (p *Peer) beginRecovery() error {
	// Locks have the last word: a robust futex may be damaged, or date from before a restart.
	trustFutexes := p.line.skipsLockTests(p.locksTested) || proc.Now().Sub(p.locksTested).Abs() < core.PollInterval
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
			return err
		} else if !alive {
			suspects = append(suspects, i)
		}
	}
	if len(suspects) == 0 && !overdue {
		return nil
	}
	// The work shows before the lock makes the dead peer look alive.
	p.BeginWork()
	job := &recovery{how: format.SenderKilled}
	for _, i := range suspects {
		// Holding the lock keeps a new peer, and another recovery, out of the slot.
		ok, err := p.TryLock(i)
		if job.err = errors.Join(job.err, err); ok {
			slots[i].MarkDead()
			job.gone.add(i)
			job.locked = append(job.locked, i)
		}
		job.lostRace = job.lostRace || !ok
	}
	if err := p.mapAreas(); err != nil { // their slots stay occupied, for a peer that can
		for _, i := range job.locked {
			err = errors.Join(err, p.Unlock(i))
		}
		p.EndWork()
		return err
	}
	p.recovery = job
	return nil
}

// reclaim is a whole recovery of one peer, whose slot the caller has locked and goes on to use or vacate.
func (p *Peer) reclaim(slot int, how format.SenderWord) error {
	detached := how == format.SenderLeft
	job := &recovery{how: how, queuesDone: detached, namesDone: detached}
	if !detached {
		if err := p.mapAreas(); err != nil {
			return err
		}
	}
	job.gone.add(slot)
	for more := true; more; {
		more = p.advance(job)
	}
	return nil
}

// mapAreas maps the queues and the names, if the segment has them.
func (p *Peer) mapAreas() error {
	_, err := p.Queues(false)
	if err == nil {
		_, err = p.Names(false)
	}
	return err
}

// advance takes one step, and reports whether more are needed.
func (p *Peer) advance(job *recovery) bool {
	r, anyGone := p.meta, job.gone != peerSet{}
	p.Heartbeat()
	if records := r.Records(); anyGone && job.unit == 0 && job.record < len(records) {
		for end := min(job.record+stepRecords, len(records)); job.record < end; job.record++ {
			p.reclaimRecord(&records[job.record], &job.gone)
		}
		return true
	}
	if area := p.queues.area.Load(); anyGone && !job.queuesDone && area != nil {
		job.queuesDone = true
		area.Recover(job.gone.has)
		return true
	}
	if area := p.names.Load(); anyGone && !job.namesDone && area != nil {
		job.namesDone = area.Recover(job.gone.has, job.name, job.name+stepRecords)
		job.name += stepRecords
		return true
	}
	expiring := &r.Header.Slots[p.Slot].Expiring
	if job.unit == 0 && format.Tick(r.Header.Earliest.Load()).Passed() {
		job.expiring = true
		expiring.Store(1)
		r.Header.Earliest.Store(0)
	}
	for work := 0; job.unit < r.NumUnits(); job.unit++ {
		if work++; work > stepBlocks {
			return true
		}
		s := r.SpanFrom(job.unit)
		state := s.Word.State()
		if state == format.UnitVacant || state == format.UnitTail {
			continue
		}
		if s.HasBlocks() {
			job.changed = reclaimBlocks(r, s, &job.gone, job.how) || job.changed
			work += s.Units() << format.UnitShift / s.BlockSize()
		}
		if (state == format.UnitClaimed || state == format.UnitBusy) && job.gone.has(s.Word.Peer()) {
			p.Heartbeat()
			p.repairSpan(s)
		} else if anyGone {
			r.Dirty.Add(s.Head) // the peer may have died between a free and its mark
		}
	}
	if job.changed = job.changed || anyGone; job.changed {
		r.Header.Releases.Advance()
		p.wakeWaiters()
	}
	if job.expiring {
		expiring.Store(0)
	}
	return false
}

func (p *Peer) reclaimRecord(rec *format.Record, gone *peerSet) {
	for i, peers := range gone {
		if rec.Holders[i].Load()&peers != 0 {
			rec.Holders[i].Clear(peers)
		}
	}
	if w := rec.Load(); w.State() != format.RecordOwned || !gone.has(w.Peer()) {
		p.freeIfUnheld(rec)
	} else if !p.finishPromotion(rec) {
		p.freeRecord(rec)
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

// AnySuspect reports whether some peer may have died. It makes no system call.
func (p *Peer) AnySuspect() bool {
	slots := p.meta.Slots()
	for i := range slots {
		if i != p.Slot && slots[i].Occupied() && !slots[i].SurelyAlive() {
			return true
		}
	}
	return false
}
