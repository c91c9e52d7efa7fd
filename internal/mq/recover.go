package mq

import (
	"cmp"
	"slices"

	"github.com/mcapool/mcapool/internal/format"
)

// Recover ends what the given peers were doing, gives their messages back, and deletes their
// transient queues. The caller holds their slots' locks, and has repaired the records.
// It can be killed and run again.
func (a *Area) Recover(gone func(peer int) bool) {
	for peer := range format.MaxPeers {
		if id := format.ScratchOf(peer); gone(peer) && a.repairCell(id) {
			a.Discard(format.QueueRef(a.Message(id).Seq.Load()), id)
		}
	}
	for i := range a.Queues() {
		q := &a.Queue[i]
		for w := q.Load(); w.State() != format.Unused && gone(w.Peer()) && (w.State() != format.Live || q.Flags.Load()&format.Transient != 0); w = q.Load() {
			q.CAS(w, w.Then(format.Unused, 0))
		}
	}
	for i := range a.Endpoints() {
		if w := a.Endpoint[i].Load(); w.State() == format.Claimed && gone(w.Peer()) {
			a.dismantle(i)
		}
	}
	a.Members.Advance()
	for _, t := range a.Current().All {
		if peer, owned := t.Owner(); owned && gone(peer) {
			a.repairTable(t)
			a.Close(t)
		}
	}
	a.tidy()
	// They may have died before they told anybody of their last step.
	for i := range a.Queues() {
		a.Queue[i].Changes.Advance()
	}
	a.wakeAll(a.Current().All)
	a.WakeBacklog()
}

func (a *Area) repairTable(t *format.Table) {
	var leased []int
	for i := range t.InUse() {
		if a.repairCell(t.ID(i)) {
			leased = append(leased, i)
		}
	}
	slices.SortFunc(leased, func(i, j int) int { return cmp.Compare(t.At(i).Seq.Load(), t.At(j).Seq.Load()) })
	for _, i := range leased {
		a.Return(t.Queue, t, i)
	}
	if t.Role == format.RoleRing && !t.Broken {
		tail := t.Tail.Load()
		if m := t.At(t.Place(tail)); m.Load().State() != format.CellFree && m.Seq.Load() == tail || t.Head.Load() > tail {
			t.Tail.Store(tail + 1) // the last message was published
		}
	}
}

// repairCell ends the change that a cell's dead owner was making, and reports whether it is leased.
func (a *Area) repairCell(id int) bool {
	m := a.Message(id)
	switch m.Load().State() {
	case format.Writing, format.Written:
		_, rec := a.Meta.BlockOf(&m.Hold)
		if rec != nil {
			rec.Messages.Confirm(a.QueueArea, id)
		}
		if w := m.Load(); rec != nil && w.State() == format.Writing {
			m.Put(w.As(format.CellFree)) // it was never counted
		} else {
			a.Release(id, nil)
		}
	case format.Releasing, format.Released:
		a.finishRelease(id, m, nil)
	case format.Taking, format.Leased:
		if from := int(m.Link.Load()); a.Linked(from) != nil {
			a.Settle(from)
		}
		if w := m.Load(); w.State() == format.Taking {
			m.Put(w.As(format.CellFree)) // another peer was first
		}
	}
	return m.Load().State() == format.Leased
}
