package queue

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/wake"
	"github.com/mcapool/mcapool/mpool"
)

// A Message is one delivery. It stays in the queue's care until [Message.Ack].
type Message struct {
	// Buffer is the receiver's hold, which Ack, Free or Send ends. Free is not Ack.
	Buffer mpool.Buffer
	// Header is the receiver's own copy.
	Header []byte
	// Delivery counts the times that the message has been received, from 1.
	Delivery int

	receiver *Receiver
	cell     int
	serial   uint64
}

// A lease is a receiver's own record of a cell in its table.
type lease struct {
	state  leaseState
	hold   holdState
	serial uint64
	buffer raw.Buffer
}

type leaseState uint8

const (
	unleased leaseState = iota
	leased
	returning // given back, but the loan could not be promoted: it goes when that ends
)

type holdState uint8

const (
	noHold  holdState = iota
	loan              // see package peer
	ownHold           // an ordinary hold, unless that has ended
)

type leases struct {
	all      []lease // by cell
	vacant   []int
	returned []int // cells that were given back, and are vacant once another receiver has taken them
	count    int
	serial   uint64
	freed    format.Signal // for a Receive that has no vacant cell
}

// Ack ends the message, and the receiver's hold if it still has it. To forward a message,
// Send its buffer and then Ack. A second Ack is [mpool.ErrStale].
func (m Message) Ack() error {
	r, l, err := m.lock()
	if err != nil {
		return err
	}
	b, hold := l.buffer, l.hold
	proc.Releasing(b.Data)
	r.hub.Release(r.table.ID(m.cell), r.free)
	r.vacate(m.cell)
	r.mu.Unlock()
	if hold == noHold {
		return nil
	}
	if hold == ownHold {
		err = r.watchers.Check(b.Public())
	}
	r.watchers.Ended(b.Public())
	if hold == ownHold {
		if freeErr := r.hub.Pool.Free(b.Public()); !errors.Is(freeErr, mpool.ErrStale) {
			err = errors.Join(err, freeErr)
		}
	}
	return err
}

// Nack gives the message back, to be delivered again behind those that wait, or dropped if it has
// had its MaxDeliveries. The caller keeps its hold on the buffer, and must free it.
func (m Message) Nack() error {
	r, _, err := m.lock()
	if err != nil {
		return err
	}
	defer r.mu.Unlock()
	r.giveBack(m.cell)
	return nil
}

// lock locks the receiver of a message that is still leased.
func (m *Message) lock() (*Receiver, *lease, error) {
	r := m.receiver
	if r == nil {
		return nil, nil, fmt.Errorf("%w: this Message was not received: check the error from Receive", mpool.ErrInvalid)
	}
	r.mu.Lock()
	l, err := &r.leases.all[m.cell], r.usable()
	if err == nil && (l.state != leased || l.serial != m.serial) {
		err = fmt.Errorf("%w: this message of queue %q was already acknowledged or given back: do either once", mpool.ErrStale, r.queue.Settings.Name)
	}
	if err != nil {
		r.mu.Unlock()
	}
	return r, l, err
}

// adoptLeases takes over the cells that a departed receiver may have left messages in.
func (r *Receiver) adoptLeases() {
	r.leases.all = make([]lease, r.table.InUse())
	for i := range r.leases.all {
		r.leases.returned = append(r.leases.returned, i)
	}
}

// vacantCell returns the cell for the next message, if there is one.
func (r *Receiver) vacantCell() (int, bool) {
	t := &r.leases
	if len(t.vacant) == 0 && len(t.returned) > 0 {
		t.returned = slices.DeleteFunc(t.returned, func(i int) bool {
			taken := r.hub.Settle(r.table.ID(i)).State() == format.CellFree
			if taken {
				t.vacant = append(t.vacant, i)
			}
			return taken
		})
		if len(t.returned) == 0 {
			r.table.Returned.Store(0)
		}
	}
	if len(t.vacant) == 0 && len(t.all) < MaxUnacknowledged {
		t.vacant, t.all = append(t.vacant, len(t.all)), append(t.all, lease{})
		r.table.Used.Store(uint64(len(t.all)))
	}
	if len(t.vacant) == 0 {
		return 0, false
	}
	return t.vacant[len(t.vacant)-1], true
}

// begin records the lease of the vacant cell, or of one that the receiver had given back.
func (t *leases) begin(i int) *lease {
	if last := len(t.vacant) - 1; last >= 0 && t.vacant[last] == i {
		t.vacant = t.vacant[:last]
	} else {
		t.returned = slices.DeleteFunc(t.returned, func(cell int) bool { return cell == i })
	}
	t.count++
	t.serial++
	t.all[i] = lease{state: leased, serial: t.serial}
	return &t.all[i]
}

// inOrder returns the leased cells, the oldest first.
func (t *leases) inOrder() (cells []int) {
	for i, l := range t.all {
		if l.state == leased {
			cells = append(cells, i)
		}
	}
	slices.SortFunc(cells, func(i, j int) int { return cmp.Compare(t.all[i].serial, t.all[j].serial) })
	return cells
}

// vacate ends a lease whose cell is free.
func (r *Receiver) vacate(i int) {
	r.leases.vacant = append(r.leases.vacant, i)
	r.endLease(i)
}

func (r *Receiver) endLease(i int) {
	r.leases.all[i].state, r.leases.all[i].hold = unleased, noHold
	if r.leases.count--; r.leases.freed.Fire() {
		wake.Peer(r.hub.Futex(r.hub.Slot))
	}
}

// giveBack returns a message to its queue. If there is no record for the hold that would outlast it, that is put off.
func (r *Receiver) giveBack(i int) {
	if r.promote(i) != nil {
		r.leases.all[i].state = returning
		return
	}
	proc.Releasing(r.leases.all[i].buffer.Data)
	r.hub.Return(r.queue.Ref, r.table, i)
	r.leases.returned = append(r.leases.returned, i)
	r.endLease(i)
}

func (r *Receiver) promote(i int) error {
	l := &r.leases.all[i]
	if l.hold != loan {
		return nil
	}
	err := r.hub.Peer.Promote(r.table.At(i), l.buffer)
	if err == nil {
		l.hold = ownHold
	}
	return err
}
