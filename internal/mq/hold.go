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
	switch block, rec := a.Meta.BlockOf(&m.Hold); {
	case rec != nil:
		if rec.Messages.Confirm(a.QueueArea, id); m.Load().State() == format.Releasing {
			rec.Messages.Change(a.QueueArea, id, -1)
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
