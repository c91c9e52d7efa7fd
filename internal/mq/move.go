package mq

import (
	"iter"

	"github.com/mcapool/mcapool/internal/format"
)

// Take leases a message in cell i of this peer's table, which is free or is the candidate's
// own. It counts a delivery, and reports false if another peer was first.
func (a *Area) Take(c Candidate, t *format.Table, i int, order uint64) bool {
	from, m := c.Message(), t.At(i)
	// The move counts the delivery. If this peer then dies, the message goes behind its
	// sender's later ones, and must not pass for a first delivery there.
	history := from.History.Load()
	if history>>format.DeliveryShift < format.MaxDeliveries {
		history += 1 << format.DeliveryShift
	}
	if from == m {
		if !m.CAS(c.Word, c.Word.As(format.Leased)) {
			return false
		}
		m.Seq.Write(order)
		m.History.Write(history)
	} else {
		if n := from.HeaderSize(); n > 0 {
			copy(a.HeaderOf(t.ID(i))[:n], a.HeaderOf(c.Table.ID(c.Place))[:])
		}
		if !a.move(c, m, t.ID(i), order, history) {
			return false
		}
	}
	a.WakeBacklog()
	return true
}

// move takes a message into a free cell of this peer's, which has the number id.
func (a *Area) move(c Candidate, to *format.Message, id int, seq, history uint64) bool {
	from := c.Message()
	position := from.Seq.Load()
	to.Block.Write(from.Block.Load())
	to.Stamp.Write(from.Stamp.Load())
	to.Lengths.Write(from.Lengths.Load())
	to.History.Write(history)
	to.Seq.Write(seq)
	to.Link.Write(uint64(c.Table.ID(c.Place)))
	w, taken := to.Load().Next(format.Taking), c.Word.TakenBy(id)
	to.Put(w)
	if !from.CAS(c.Word, taken) {
		to.Put(w.As(format.CellFree))
		return false
	}
	to.Put(w.As(format.Leased))
	if c.Table.Role == format.RoleRing {
		c.Table.Head.CAS(position, position+1)
	}
	from.CAS(taken, taken.As(format.CellFree))
	if c.Table.Role == format.RoleRing {
		a.wake(c.Table)
	}
	return true
}

// Settle finishes the move out of a cell, if one has been decided, and returns the cell's word.
// Each value that it acts on was read while the cell was still taken.
func (a *Area) Settle(id int) format.MessageWord {
	m := a.Message(id)
	w := m.Load()
	if w.State() != format.Taken {
		return w
	}
	if to := a.Linked(w.Taker()); to != nil {
		if taking := to.Load(); taking.State() == format.Taking && m.Load() == w {
			to.CAS(taking, taking.As(format.Leased))
		}
	}
	if chunk := id / format.ChunkCells; chunk < format.MaxChunks {
		if owner, _ := a.OwnerOf(chunk); uint(owner) < uint(len(a.Endpoints())) {
			if e, position := &a.Endpoint[owner], m.Seq.Load(); e.Role.Load() == format.RoleRing && m.Load() == w {
				e.Head.CAS(position, position+1)
			}
		}
	}
	m.CAS(w, w.As(format.CellFree))
	return m.Load()
}

// Return puts the leased message in cell i behind those that wait, or drops it if it
// may not be delivered again. The caller owns t, or is recovering its owner.
func (a *Area) Return(ref format.QueueRef, t *format.Table, i int) {
	m, q := t.At(i), a.Resolve(ref)
	if q == nil || q.Limit.Load() != 0 && uint64(m.Deliveries()) >= q.Limit.Load() {
		a.Discard(ref, t.ID(i))
		return
	}
	t.Returned.Store(1)
	q.Returns.Advance()
	m.Epoch.Write(q.Returns.Load())
	m.Word.Store(uint64(m.Load().Next(format.Returned)))
	q.Changes.Advance()
	a.announce(&Queue{Queue: q, Ref: ref}, t)
}

// Returned yields the messages that have been given back in t.
func (a *Area) Returned(t *format.Table) iter.Seq[Candidate] {
	return func(yield func(Candidate) bool) {
		if t.Role != format.RoleReceiver || t.Returned.Load() == 0 {
			return
		}
		for i := range t.InUse() {
			if w := t.At(i).Load(); w.State() == format.Returned && t.Current() && !yield(Candidate{t, i, w}) {
				return
			}
		}
	}
}
