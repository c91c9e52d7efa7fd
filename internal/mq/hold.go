package mq

import "github.com/mcapool/mcapool/internal/format"

// Release ends the message in a cell of this peer's, with its hold. Free, which may be nil,
// is a faster way to free a queued block, and reports whether it did.
func (a *Area) Release(id int, free func(offset int, w format.BlockWord) bool) {
	m := a.Message(id)
	m.Epoch.Write(0)
	m.Put(m.Load().As(format.Releasing))
	a.finishRelease(id, m, free)
}

// detaching is the epoch of a releasing cell that goes on as a lease.
const detaching = 1

// Detach ends the hold of a leased message that will not be delivered again, and keeps the
// message. This peer has a hold of its own on the block.
func (a *Area) Detach(id int) {
	m := a.Message(id)
	m.Epoch.Write(detaching)
	m.Put(m.Load().As(format.Releasing))
	a.finishRelease(id, m, nil)
}

// finishRelease can be repeated after a death at any point of it.
func (a *Area) finishRelease(id int, m *format.Message, free func(int, format.BlockWord) bool) {
	switch block, rec := a.Meta.BlockOf(m); {
	case rec != nil:
		if a.confirm(rec, id); m.Load().State() == format.Releasing {
			a.count(rec, id, -1)
		}
		a.FreeIfUnheld(rec)
	case block == 0, free != nil && free(m.Offset(), block):
	case a.Meta.FreeAndOffer(m.Offset(), block):
		a.WakeWaiters()
	}
	if m.Epoch.Load() == detaching {
		m.Stamp.Put(0)
		m.Put(m.Load().Next(format.Leased))
	} else {
		m.Put(m.Load().As(format.CellFree))
	}
}

// count adds a writing cell to the messages of a shared block, or takes a releasing one away.
func (a *Area) count(rec *format.Record, id, delta int) {
	for {
		refs := rec.LoadRefs()
		a.tell(rec, refs)
		if rec.Refs.CAS(uint64(refs), uint64(refs.Then(refs.Count()+delta, id))) {
			a.confirm(rec, id)
			return
		}
	}
}

// tell shows the cell that is changing a count, if there is one, that it has done so.
func (a *Area) tell(rec *format.Record, refs format.RefsWord) {
	m := a.Linked(refs.Changer())
	if m == nil {
		return
	}
	// A cell takes its number out of the record before it moves on, so w is of this change.
	if w := m.Load(); (w.State() == format.Writing || w.State() == format.Releasing) && rec.LoadRefs() == refs {
		m.CAS(w, w+1)
	}
}

// confirm ends a cell's change to a count, if the record shows one.
func (a *Area) confirm(rec *format.Record, id int) {
	if refs := rec.LoadRefs(); refs.Changer() == id {
		a.tell(rec, refs)
		rec.Refs.CAS(uint64(refs), uint64(refs.Then(refs.Count(), -1))) // or else another cell has the record now
	}
}
