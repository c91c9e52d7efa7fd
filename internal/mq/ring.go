package mq

import (
	"github.com/mcapool/mcapool/internal/format"
)

// Content is what a sender puts in a cell.
type Content struct {
	format.Block
	Header []byte
	Charge int // against the backlog limit
	Time   int64
}

// Full reports whether this peer's ring has no cell for another message.
func (a *Area) Full(ring *format.Table) bool {
	i := ring.Place(ring.Tail.Load())
	return ring.At(i).Load().State() != format.CellFree && a.Settle(ring.ID(i)).State() != format.CellFree
}

// Send puts a message in this peer's ring, which is not full. The peer holds the block, and
// no other call can end that hold. If the stamp is queued, the message takes the hold's place.
func (a *Area) Send(q *Queue, ring *format.Table, c *Content) {
	tail, sent := ring.Tail.Load(), ring.Sent.Load()
	i := ring.Place(tail)
	m := ring.At(i)
	m.Describe(c.Block, len(c.Header))
	m.History.Write(uint64(c.Time) % (1 << format.DeliveryShift))
	m.Epoch.Write(q.Returns.Load())
	m.Seq.Write(tail)
	m.Link.Write(sent)
	if len(c.Header) > 0 {
		copy(a.HeaderOf(ring.ID(i))[:], c.Header)
	}
	w := m.Load().Next(format.Writing)
	m.Put(w)
	if c.Stamp.Queued() {
		a.Meta.Entry(c.Stamp.Class(), c.Offset).Word.Put(uint64(c.Stamp))
	} else if c.Stamp != 0 {
		a.Meta.Record[c.Record].Messages.Change(a.QueueArea, ring.ID(i), +1)
	}
	ring.Sent.Write(sent + uint64(c.Charge))
	m.Word.Store(uint64(w.As(format.Waiting)))
	ring.Tail.Put(tail + 1)

	if ring.Dormant.Load() != 0 {
		ring.Dormant.Store(0)
		q.Changes.Advance()
	}
	a.announce(q, ring)
}

// announce follows a message's becoming available in t.
func (a *Area) announce(q *Queue, t *format.Table) {
	if !q.Exists() { // whoever deleted it may have missed the message
		a.tidyTable(t)
	} else if q.Sleeping.Load() != 0 {
		a.WakeReceiver(q)
	}
}

// A Candidate is a cell whose message anybody may take, if it still has that word.
type Candidate struct {
	Table *format.Table // nil if there is no candidate
	Place int
	Word  format.MessageWord
}

// Message returns the cell.
func (c Candidate) Message() *format.Message { return c.Table.At(c.Place) }

// Oldest returns the first message of a ring. It reports false if the ring is damaged.
func (a *Area) Oldest(ring *format.Table) (_ Candidate, sound bool) {
	for {
		head := ring.Head.Load()
		i := ring.Place(head)
		m := ring.At(i)
		switch w := m.Load(); {
		case w.State() == format.Taken:
			a.Settle(ring.ID(i))
		case w.State() == format.Waiting && m.Seq.Load() == head && ring.Current():
			return Candidate{ring, i, w}, true
		case ring.Head.Load() != head:
		case w.State() < format.Waiting || w.State() == format.Releasing || w.State() == format.Released || !ring.Current():
			return Candidate{}, true
		case m.Load() == w:
			return Candidate{}, false
		}
	}
}

// Backlog returns the charges of the messages that wait in t, and one of the oldest if there are any.
func (a *Area) Backlog(t *format.Table) (bytes int, oldest Candidate) {
	if t.Role == format.RoleRing && !t.Broken {
		if oldest, _ = a.Oldest(t); oldest.Table != nil {
			before := oldest.Message().Link.Load()
			bytes = int(min(t.Sent.Load()-before, format.MaxRegion))
		}
	}
	for c := range a.Returned(t) {
		if bytes += c.Message().Size(); oldest.Table == nil {
			oldest = c
		}
	}
	return bytes, oldest
}
