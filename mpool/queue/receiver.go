package queue

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/mq"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// A Receiver takes messages from one queue.
type Receiver struct {
	end
	number    int // in hub.lenders
	receiving gate
	free      func(int, format.BlockWord) bool // hub.FreeQueued
	ready     func() bool                      // hasWork

	// end.mu guards the rest.
	order  order
	leases leases
}

// OpenReceiver creates the named queue in a shared pool, or attaches to it. Any other pool
// is [errors.ErrUnsupported].
func OpenReceiver(p mpool.Mpool, name string, o Options) (*Receiver, error) {
	if err := o.check(name); err != nil {
		return nil, err
	}
	r := &Receiver{receiving: make(gate, 1)}
	r.ready, r.leases.serial = r.hasWork, rand.Uint64() // so that the Buffers of an earlier receiver stay stale
	err := r.open(p, func(h *hub) (err error) {
		if r.queue, r.creator, err = h.find(name, o); err != nil {
			return err
		}
		if r.table, err = h.OpenReceiver(r.queue); err != nil {
			return err
		}
		r.free = h.FreeQueued
		r.adoptLeases()
		for r.number = 1; r.number < len(h.lenders); r.number++ {
			if h.lenders[r.number].CompareAndSwap(nil, r) {
				return nil
			}
		}
		return fmt.Errorf("%w: this peer has %d receivers, which is the most: close some, or open the pool again", mpool.ErrNoMemory, len(h.lenders)-1)
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

// Receive waits for a message. If ctx ends first, it returns that error. It also waits while
// the receiver has [MaxUnacknowledged] messages, and the error is then [ErrFull] too.
func (r *Receiver) Receive(ctx context.Context) (m Message, err error) {
	if err := core.CheckContext(ctx); err != nil {
		return m, err
	}
	o, err := r.receive(&m)
	if o.kind != 0 {
		err = r.await(ctx, r.receiving, o, func() (obstacle, error) { return r.receive(&m) }, r.ready)
	}
	r.received(m.Buffer)
	return m, err
}

// TryReceive is Receive that returns [ErrEmpty] or [ErrFull] instead of waiting.
func (r *Receiver) TryReceive() (m Message, err error) {
	o, err := r.receive(&m)
	if o.kind != 0 {
		err = r.hub.explain(o)
	}
	r.received(m.Buffer)
	return m, err
}

// Wait returns once TryReceive may succeed, and takes no message. It is for an event loop, which
// must be able to give up a wait without having received. Its errors are those of Receive.
func (r *Receiver) Wait(ctx context.Context) error {
	if err := core.CheckContext(ctx); err != nil {
		return err
	}
	o, err := r.look()
	if o.kind != 0 {
		err = r.await(ctx, r.receiving, o, r.look, r.ready)
	}
	return err
}

func (r *Receiver) look() (obstacle, error) {
	r.hub.checkPeers(format.UnixMilli())
	work := r.hasWork()
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.usable(); err != nil {
		return obstacle{}, err
	}
	if _, vacant := r.vacantCell(); !vacant && len(r.leases.returned) == 0 {
		return obstacle{noLease, r.queue, &r.leases.freed}, nil
	}
	if !work {
		return obstacle{noMessage, r.queue, &r.table.Asleep}, nil
	}
	return obstacle{}, nil
}

func (r *Receiver) receive(m *Message) (obstacle, error) {
	r.hub.checkPeers(format.UnixMilli())
	r.mu.Lock()
	o, err := r.take(m)
	r.mu.Unlock()
	return o, err
}

func (r *Receiver) received(b mpool.Buffer) {
	if b != (mpool.Buffer{}) {
		r.hub.Received(raw.OpenBuffer(b))
		r.watchers.Began(b)
	}
}

func (r *Receiver) take(m *Message) (obstacle, error) {
	if err := r.usable(); err != nil {
		return obstacle{}, err
	}
	for {
		i, vacant := r.vacantCell()
		c, err := r.next(vacant)
		switch {
		case err != nil:
			return obstacle{}, err
		case c.Table == nil && vacant:
			return obstacle{noMessage, r.queue, &r.table.Asleep}, nil
		case c.Table == nil:
			return obstacle{noLease, r.queue, &r.leases.freed}, nil
		case c.Table.Index == r.table.Index && c.Place >= len(r.leases.all):
			return obstacle{}, mq.Damaged(r.queue)
		case c.Table.Index == r.table.Index:
			i = c.Place
		}
		if r.hub.Take(c, r.table, i, r.leases.serial+1) {
			return obstacle{}, r.deliver(m, i)
		}
	}
}

// deliver makes a Message of a cell that has just been leased.
func (r *Receiver) deliver(m *Message, i int) error {
	h, cell, l := r.hub, r.table.At(i), r.leases.begin(i)
	block, rec := h.Meta.BlockOf(&cell.Hold)
	switch once := r.queue.MaxDeliveries == 1; {
	case cell.Stamp.Load() == 0:
	case block == 0:
		h.Discard(r.queue.Ref, r.table.ID(i))
		r.vacate(i)
		return mq.Damaged(r.queue)
	case once && rec == nil:
		l.buffer, l.hold = h.Peer.Claim(cell, block), ownHold
	default:
		l.buffer, l.hold = h.Peer.Buffer(cell.Offset(), cell.Size(), block.Loan(r.number, l.serial*MaxUnacknowledged+uint64(i))), loan
		if once && r.promote(i) == nil {
			h.Detach(r.table.ID(i))
		}
	}
	*m = Message{Buffer: l.buffer.Public(), Delivery: cell.Deliveries(), receiver: r, cell: i, serial: l.serial}
	if n := cell.HeaderSize(); n > 0 {
		m.Header = bytes.Clone(h.HeaderOf(r.table.ID(i))[:n])
	}
	if m.Delivery > 1 {
		r.queue.Redeliveries.Advance()
	}
	return nil
}

// Senders returns how many living senders the queue has, with those of its topic.
func (r *Receiver) Senders() (int, error) {
	return r.count(func(t *format.Table) bool { return sendsTo(t, r.queue) })
}

// sendsTo reports whether t is the endpoint of a Sender to q or to its topic.
func sendsTo(t *format.Table, q *mq.Queue) bool {
	return t.Role == format.RoleRing && t.Queue == q.Ref && t.Group == 0 ||
		t.Role == format.RoleTopic && t.Queue == format.TopicHash(q.Settings.Topic)
}

// Close ends the receiver and the calls that wait in it, and gives back the messages that it has not
// acknowledged. The caller keeps its holds on their buffers, and must free them.
func (r *Receiver) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.close(); err != nil {
		return err
	}
	for _, i := range r.leases.inOrder() {
		r.giveBack(i)
	}
	r.leaveIfDone()
	return nil
}

// leaveIfDone gives up the endpoint of a closed receiver, once it has no lease.
func (r *Receiver) leaveIfDone() {
	if r.closed.Load() && r.leases.count == 0 {
		r.hub.lenders[r.number].Store(nil)
		r.leave()
	}
}
