package crash

import (
	"context"
	"encoding/binary"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
)

const topicName = "topic"

func queueName(q int) string { return fmt.Sprint("queue", q) }

// A clerk is one goroutine's use of a peer's queues, with each call checked against the ledger.
// Its methods return nil or false for the refusals that other peers can cause.
type clerk struct {
	*peer
	ledger   *ledger
	life     int32
	queues   []queue.Options
	patience time.Duration // of Send and Receive; 0 makes the calls that do not wait

	senders   []*sender
	receivers []*receiver
	latest    map[[2]int64]int64 // by queue and sender: the last message that came as a first delivery
}

func newClerk(p *peer, l *ledger, life int32, queues []queue.Options) *clerk {
	return &clerk{peer: p, ledger: l, life: life, queues: slices.Clone(queues), latest: map[[2]int64]int64{}}
}

type sender struct {
	*queue.Sender
	number int64
	queues []int
}

type receiver struct {
	*queue.Receiver
	queue int
	has   []*delivery
}

type delivery struct {
	queue.Message
	from *receiver
	fate *fate
	hold *hold // nil if there is none, or once it has ended
}

// served reports whether a call on the given queues succeeded.
func (c *clerk) served(err error, queues []int, excuses ...error) bool {
	if slices.ContainsFunc(queues, func(q int) bool { return c.ledger.deleted[q].Load() }) {
		excuses = append(excuses, fs.ErrNotExist)
	}
	return granted(err, excuses...)
}

func (c *clerk) openSender(q int) *sender {
	s, err := queue.OpenSender(c.pool, queueName(q), c.queues[q])
	if !c.served(err, []int{q}) {
		return nil
	}
	return c.addSender(s, q)
}

func (c *clerk) openTopic() *sender {
	var queues []int
	for q, o := range c.queues {
		if o.Topic != "" {
			queues = append(queues, q)
		}
	}
	return c.addSender(must(queue.OpenTopic(c.pool, topicName)), queues...)
}

func (c *clerk) addSender(s *queue.Sender, queues ...int) *sender {
	c.senders = append(c.senders, &sender{s, c.ledger.senders.Add(1), queues})
	return c.senders[len(c.senders)-1]
}

func (c *clerk) openReceiver(q int) *receiver {
	r, err := queue.OpenReceiver(c.pool, queueName(q), c.queues[q])
	if !c.served(err, []int{q}) {
		return nil
	}
	c.receivers = append(c.receivers, &receiver{Receiver: r, queue: q})
	return c.receivers[len(c.receivers)-1]
}

// A header is the message's number, repeated to a length that depends on it.
func headerOf(id int64) []byte {
	return slices.Repeat(binary.LittleEndian.AppendUint64(nil, uint64(id)), int(1+id*7%(queue.MaxHeader/8)))
}

// send sends a hold, or for nil the zero Buffer.
func (c *clerk) send(s *sender, h *hold) bool {
	id := c.ledger.used.Add(1) - 1
	if id >= int64(len(c.ledger.entries)) {
		return false
	}
	e, b := &c.ledger.entries[id], mpool.Buffer{}
	if e.sender = s.number; h != nil {
		b, e.tag, e.size = h.Buffer, h.tag, len(h.Bytes())
		h.verify(e.size)
	}
	note := func(progress int32) {
		for _, q := range s.queues {
			if e.copies[q].sending.Store(progress); progress == refused && e.copies[q].delivery.Load() != 0 {
				failf("message %d was delivered, though its Send failed", id)
			}
		}
	}
	note(begun)
	var err error
	if c.patience == 0 {
		err = s.TrySend(b, headerOf(id))
	} else {
		ctx, cancel := context.WithTimeout(context.Background(), c.patience)
		defer cancel()
		err = s.Send(ctx, b, headerOf(id))
	}
	if !c.served(err, s.queues, queue.ErrFull, context.DeadlineExceeded) {
		note(refused)
		return false
	}
	note(done)
	c.forget(h)
	return true
}

func (c *clerk) take(r *receiver) *delivery {
	var m queue.Message
	var err error
	if c.patience == 0 {
		m, err = r.TryReceive()
	} else {
		ctx, cancel := context.WithTimeout(context.Background(), c.patience)
		defer cancel()
		m, err = r.Receive(ctx)
	}
	if !c.served(err, []int{r.queue}, queue.ErrEmpty, context.DeadlineExceeded) {
		return nil
	}
	id := int64(binary.LittleEndian.Uint64(m.Header))
	e := &c.ledger.entries[id]
	c.ledger.deliver(id, r.queue, c.life, m.Delivery, c.queues[r.queue].MaxDeliveries)
	if !slices.Equal(m.Header, headerOf(id)) || len(m.Buffer.Bytes()) != e.size {
		failf("message %d of %d bytes came with %d and the header %x", id, e.size, len(m.Buffer.Bytes()), m.Header)
	}
	if key := [2]int64{int64(r.queue), e.sender}; m.Delivery == 1 {
		if id < c.latest[key] {
			failf("message %d was first delivered after message %d of the same sender", id, c.latest[key])
		}
		c.latest[key] = id
	}
	d := &delivery{Message: m, from: r, fate: &e.copies[r.queue]}
	if e.size > 0 {
		d.hold = &hold{m.Buffer, e.tag}
		d.hold.verify(e.size)
	}
	r.has = append(r.has, d)
	return d
}

// detach makes a delivery's hold one like any other of the peer's, and returns it.
func (c *clerk) detach(d *delivery) *hold {
	h := d.hold
	if d.hold = nil; h != nil {
		c.holds = append(c.holds, h)
	}
	return h
}

func (d *delivery) remove() {
	d.from.has = slices.DeleteFunc(d.from.has, func(other *delivery) bool { return other == d })
}

func (c *clerk) ack(d *delivery) {
	if d.hold != nil {
		d.hold.verify(len(d.hold.Bytes()))
	}
	d.fate.ending.Store(begun)
	if c.served(d.Ack(), []int{d.from.queue}) {
		d.fate.ending.Store(done)
		d.remove()
	}
}

// letGo calls end, which gives the deliveries back. Their holds stay.
func (c *clerk) letGo(deliveries []*delivery, end func()) {
	deliveries = slices.Clone(deliveries)
	for _, d := range deliveries {
		d.fate.holder.Store(-c.life)
	}
	end()
	for _, d := range deliveries {
		d.fate.holder.CompareAndSwap(-c.life, 0)
		d.remove()
		c.detach(d)
	}
}

func (c *clerk) nack(d *delivery) {
	c.letGo([]*delivery{d}, func() { c.served(d.Nack(), []int{d.from.queue}) })
}

func (c *clerk) closeReceiver(r *receiver) {
	c.letGo(r.has, func() { ok(r.Close()) })
	c.receivers = slices.DeleteFunc(c.receivers, func(other *receiver) bool { return other == r })
}

func (c *clerk) closeSender(s *sender) {
	ok(s.Close())
	c.senders = slices.DeleteFunc(c.senders, func(other *sender) bool { return other == s })
}

func (c *clerk) closeAll() {
	for len(c.receivers) > 0 {
		c.closeReceiver(c.receivers[0])
	}
	for len(c.senders) > 0 {
		c.closeSender(c.senders[0])
	}
}

// abandon leaves the senders and receivers to finalize, which finalizes the pool.
func (c *clerk) abandon(finalize func()) {
	var all []*delivery
	for _, r := range c.receivers {
		all = append(all, r.has...)
	}
	c.letGo(all, finalize)
	c.senders, c.receivers, c.holds = nil, nil, nil
}

func (c *clerk) delete(q int) {
	c.ledger.deleted[q].Store(true)
	granted(queue.Delete(c.pool, queueName(q)), fs.ErrNotExist)
}

// drain acknowledges all that a receiver can get.
func (c *clerk) drain(r *receiver) {
	for d := c.take(r); d != nil; d = c.take(r) {
		c.ack(d)
	}
}

func (c *clerk) stats(q int) (queue.Stats, bool) {
	all := must(queue.List(c.pool))
	if i := slices.IndexFunc(all, func(s queue.Stats) bool { return s.Name == queueName(q) }); i >= 0 {
		return all[i], true
	}
	return queue.Stats{}, false
}

// settle drains a queue that only this clerk still uses, and checks that each message has been
// acknowledged or counted as dropped. Each of so many deaths may have counted one drop twice.
func (c *clerk) settle(q int, deaths int64) (drops int64) {
	if _, exists := c.stats(q); exists {
		r := c.openReceiver(q)
		c.drain(r)
		c.closeReceiver(r)
	}
	s, _ := c.stats(q)
	if s.Waiting != 0 || s.Unacknowledged != 0 || s.Senders != 0 || s.Receivers != 0 {
		failf("a drained queue that nobody has open has %+v", s)
	}
	if certain, _, possible := c.ledger.open(q); !c.ledger.deleted[q].Load() && (s.Drops < certain || s.Drops > possible+deaths) {
		failf("queue %d has %d drops, but %d to %d of its messages were never acknowledged", q, s.Drops, certain, possible)
	}
	return s.Drops
}

// deleteAll deletes the queues, which must leave their area as empty as a new one.
func (c *clerk) deleteAll() {
	for _, s := range must(queue.List(c.pool)) {
		ok(queue.Delete(c.pool, s.Name))
	}
	a := c.area()
	for i := range a.Queues() {
		if w := a.Queue[i].Load(); w.State() != format.Unused {
			failf("queue %d is left with the word %#x", i, w)
		}
	}
	for i := range a.Endpoints() {
		if w := a.Endpoint[i].Load(); w.State() != format.Unused {
			failf("endpoint %d is left with the word %#x", i, w)
		}
	}
	for id := range a.Chunks() * format.ChunkCells {
		if owner, _ := a.OwnerOf(id / format.ChunkCells); owner >= 0 || a.Message(id).Load().State() != format.CellFree {
			failf("cell %d is left to endpoint %d with the word %#x", id, owner, a.Message(id).Load())
		}
	}
	for slot := range format.MaxPeers {
		if w := a.Message(format.ScratchOf(slot)).Load(); w.State() != format.CellFree {
			failf("the scratch cell of peer %d is left with the word %#x", slot, w)
		}
	}
}

func (c *clerk) area() *format.QueueArea {
	return must(must(heap.AccessTo(c.pool, "queues")).Peer.Queues(false)).QueueArea
}
