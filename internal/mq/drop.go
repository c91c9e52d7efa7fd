package mq

import "github.com/mcapool/mcapool/internal/format"

// Discard ends a leased message as dropped. The count comes first, so a death may repeat it.
func (a *Area) Discard(ref format.QueueRef, id int) {
	if q := a.Resolve(ref); q != nil {
		q.Drops.Advance()
	}
	a.Release(id, nil)
}

// Drop drops a message that waits, and reports false if another peer took it first.
func (a *Area) Drop(c Candidate) bool {
	a.scratch.Lock()
	defer a.scratch.Unlock()
	id := format.ScratchOf(a.Slot)
	if !a.move(c, a.Message(id), id, uint64(c.Table.Queue), 0) {
		return false
	}
	a.Discard(c.Table.Queue, id)
	return true
}

// Purge drops the messages that wait in q, and returns how many.
func (a *Area) Purge(q *Queue) (dropped int, err error) {
	for _, t := range a.Current().All {
		if t.Queue == q.Ref && t.Role != format.RoleTopic {
			n, sound := a.purge(t)
			if dropped += n; !sound {
				err = Damaged(q)
			}
		}
	}
	a.WakeBacklog()
	return dropped, err
}

// purge ends even if a sender keeps up with it.
func (a *Area) purge(t *format.Table) (dropped int, sound bool) {
	for c := range a.Returned(t) {
		if a.Drop(c) {
			dropped++
		}
	}
	for n := 0; t.Role == format.RoleRing && n < t.Size; n++ {
		c, sound := a.Oldest(t)
		if c.Table == nil {
			return dropped, sound
		}
		if a.Drop(c) {
			dropped++
		}
	}
	return dropped, !t.Broken
}
