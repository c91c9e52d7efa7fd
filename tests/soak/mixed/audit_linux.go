package mixed

import (
	"io/fs"
	"strconv"

	"github.com/mcapool/mcapool/mpool/queue"
)

// Drain creates the queues if need be, and takes all that waits in them.
func (p *Peer) Drain() {
	for q := range Queues {
		for {
			m, err := p.receiver(q).TryReceive()
			if !ok(err, queue.ErrEmpty) {
				break
			}
			_, stage := p.accept(q, m)
			acknowledge(m, stage)
		}
	}
}

// DeleteSharedNames verifies and deletes the names that all peers change.
func (p *Peer) DeleteSharedNames() {
	for name := range SharedNames {
		if h, found := p.get(name); found {
			ok(p.budget.Free(h.Buffer))
			ok(p.store.Delete(strconv.Itoa(name)), fs.ErrNotExist)
		}
	}
}

// DeleteOwnName is CheckOwnName that also deletes the name.
func (p *Peer) DeleteOwnName(seat int) {
	p.CheckOwnName(seat)
	ok(p.store.Delete(strconv.Itoa(SharedNames+seat)), fs.ErrNotExist)
	p.board.Seat[seat].PutBegun.Store(0)
	p.board.Seat[seat].PutDone.Store(0)
}

// CheckOwnName is for a seat whose peer has ended: the name must have what that stored last, or was
// storing. Unlike the other methods, it may be called while the peer acts.
func (p *Peer) CheckOwnName(seat int) {
	h, found := p.get(SharedNames + seat)
	if found {
		ok(p.budget.Free(h.Buffer))
	}
	s := &p.board.Seat[seat]
	if begun, done := s.PutBegun.Swap(h.tag), s.PutDone.Swap(h.tag); h.tag != begun && h.tag != done {
		failf("the name of seat %d has the tag %#x, after a Put of %#x and the start of one of %#x", seat, h.tag, done, begun)
	}
}
