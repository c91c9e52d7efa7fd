package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/mq"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// A Sender sends to one queue, or to the queues of a topic. Its messages are first
// delivered in the order that they were sent.
type Sender struct {
	end
	topic                          string
	sending, allocating, replacing gate

	// end.mu guards the rest.
	outlets []outlet
	members *mq.Members // when a topic's outlets were last found
	account account
	allocs  map[context.Context]context.CancelFunc // the calls of Alloc that may be waiting in the pool
}

// An outlet is a sender's ring in one queue.
type outlet struct {
	queue *mq.Queue
	ring  *format.Table
}

func (out outlet) deleted() bool { return !out.queue.Exists() }

func newSender() *Sender {
	return &Sender{sending: make(gate, 1), allocating: make(gate, 1), replacing: make(gate, 1), allocs: map[context.Context]context.CancelFunc{}}
}

// OpenSender creates the named queue in a shared pool, or attaches to it. If a sender has
// left messages there, they become this one's: they count against its depth, and go first.
//
// Any other pool is [errors.ErrUnsupported].
func OpenSender(p mpool.Mpool, name string, o Options) (*Sender, error) {
	if err := o.check(name); err != nil {
		return nil, err
	}
	s := newSender()
	err := s.open(p, func(h *hub) (err error) {
		if s.queue, s.creator, err = h.find(name, o); err == nil {
			s.table, err = h.OpenRing(s.queue, nil)
		}
		s.outlets = []outlet{{s.queue, s.table}}
		return err
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// OpenTopic returns a sender to all the queues that have the named topic in their [Options]
// at each Send. With none, a message is dropped, and counted in [Unrouted].
func OpenTopic(p mpool.Mpool, name string) (*Sender, error) {
	if err := checkName("topic", name); err != nil {
		return nil, err
	}
	s := newSender()
	s.topic = name
	err := s.open(p, func(h *hub) (err error) {
		s.table, err = h.OpenTopic(name)
		return err
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Send takes the caller's hold on b, and puts it in the queue with a copy of header. Any hold
// can be sent, and so can the zero Buffer. It waits while the queue is full, and if ctx
// ends meanwhile, the error is also [ErrFull] and names the queue.
//
// After an error the hold is still the caller's, and no queue has the message.
func (s *Sender) Send(ctx context.Context, b mpool.Buffer, header []byte) error {
	if err := core.CheckContext(ctx); err != nil {
		return err
	}
	if err := s.check(b, header); err != nil {
		return err
	}
	o, err := s.send(b, header)
	if o.kind != 0 {
		err = s.await(ctx, s.sending, o, func() (obstacle, error) { return s.send(b, header) }, nil)
	}
	if err == nil {
		s.watchers.Ended(b)
	}
	return err
}

// TrySend is Send that returns [ErrFull] instead of waiting.
func (s *Sender) TrySend(b mpool.Buffer, header []byte) error {
	if err := s.check(b, header); err != nil {
		return err
	}
	o, err := s.send(b, header)
	if o.kind != 0 {
		return s.hub.explain(o)
	}
	if err == nil {
		s.watchers.Ended(b)
	}
	return err
}

func (s *Sender) check(b mpool.Buffer, header []byte) error {
	if len(header) > MaxHeader {
		return fmt.Errorf("%w: the header has %d bytes, and the most is %d: put the rest in the buffer", mpool.ErrInvalid, len(header), MaxHeader)
	}
	return s.watchers.Check(b)
}

func (s *Sender) send(b mpool.Buffer, header []byte) (obstacle, error) {
	content := mq.Content{Block: format.Block{Size: len(b.Bytes())}, Header: header, Time: format.UnixMilli()}
	s.hub.checkPeers(content.Time)
	payer := s.hub.PayerOf(b)
	s.mu.Lock()
	o, err := s.sendLocked(raw.OpenBuffer(b), &content)
	if s.mu.Unlock(); payer != nil && o.kind == 0 && err == nil {
		payer.Sent(b)
	}
	return o, err
}

func (s *Sender) sendLocked(b raw.Buffer, c *mq.Content) (o obstacle, err error) {
	h := s.hub
	if err := s.route(); err != nil {
		return o, err
	}
	shared := false
	if b.Origin != nil {
		exclusive, err := h.Verify(b)
		if err != nil {
			return o, err
		}
		shared, c.Offset = !exclusive || len(s.outlets) > 1, h.Peer.Offset(b)
	}
	if len(s.outlets) == 0 {
		return o, s.dropUnrouted(b)
	}
	if o = s.checkDepth(); o.kind != 0 {
		return o, nil
	}
	if shared {
		if _, err := h.Peer.Share(b); errors.Is(err, mpool.ErrNoMemory) {
			return obstacle{noRecord, s.outlets[0].queue, &h.Room}, nil
		} else if err != nil {
			return o, err
		}
	}
	c.Charge = h.charge(b, shared)
	if s.account.has(b) { // it has been admitted, though perhaps for less
		s.account.spend(c.Charge - blockSize(b.Size))
	} else if o = s.admit(c.Charge, false); o.kind != 0 {
		return o, nil
	}
	if err = s.makeRoom(); err == nil {
		err = s.publish(b, c, shared)
	}
	if err == nil {
		s.account.forget(s.table, b)
	}
	return o, err
}

// publish gives the message to every outlet, unless another call has ended the hold.
func (s *Sender) publish(b raw.Buffer, c *mq.Content, shared bool) error {
	h := s.hub
	proc.Releasing(b.Data)
	if shared {
		return h.Pass(b, func(record int, w format.BlockWord) {
			c.Record, c.Stamp = record, w
			s.fanOut(c)
		})
	}
	if b.Origin != nil {
		var ok bool
		if c.Stamp, ok = h.Peer.Seize(b); !ok {
			return core.Stale(b)
		}
	}
	s.fanOut(c)
	return nil
}

func (s *Sender) fanOut(c *mq.Content) {
	for _, out := range s.outlets {
		s.hub.Send(out.queue, out.ring, c)
	}
}

func (s *Sender) dropUnrouted(b raw.Buffer) error {
	err := s.hub.Pool.Free(b.Public())
	if err == nil {
		s.hub.Unrouted.Advance()
		s.account.forget(s.table, b)
	}
	return err
}

// route checks that s is usable, and brings a topic's outlets up to date.
func (s *Sender) route() error {
	if err := s.usable(); err != nil || s.queue != nil {
		return err
	}
	h := s.hub
	members := h.Current()
	// Whoever has deleted a queue may have stopped before it changed the members.
	if members == s.members && !slices.ContainsFunc(s.outlets, outlet.deleted) {
		return nil
	}
	s.outlets = slices.DeleteFunc(s.outlets, func(out outlet) bool {
		gone := out.deleted()
		if gone {
			h.Close(out.ring)
		}
		return gone
	})
	for q := range h.Find(func(q *format.Queue) bool { return q.Topic.Is(s.topic) }) {
		if slices.ContainsFunc(s.outlets, func(out outlet) bool { return out.queue.Ref == q.Ref }) {
			continue
		}
		h.RecoverSuspects() // so that a dead sender's ring is taken over
		ring, err := h.OpenRing(q, s.table)
		if err != nil {
			return fmt.Errorf("topic %q cannot reach its queue %q: %w", s.topic, q.Settings.Name, err)
		}
		s.outlets = append(s.outlets, outlet{q, ring})
	}
	s.members = members
	return nil
}

// checkDepth returns the first outlet that is full and does not drop.
func (s *Sender) checkDepth() obstacle {
	for _, out := range s.outlets {
		if !out.queue.DropOldest && s.hub.Full(out.ring) {
			return obstacle{atDepth, out.queue, &out.ring.Asleep}
		}
	}
	return obstacle{}
}

// makeRoom drops a message from each outlet that is full.
func (s *Sender) makeRoom() error {
	h := s.hub
	for _, out := range s.outlets {
		for out.queue.DropOldest && h.Full(out.ring) {
			if oldest, _ := h.Oldest(out.ring); oldest.Table != nil {
				h.Drop(oldest)
			} else if h.Full(out.ring) {
				return mq.Damaged(out.queue)
			}
		}
	}
	return nil
}

// Receivers returns how many living receivers the queue has, or all the queues of the topic.
func (s *Sender) Receivers() (int, error) {
	return s.count(func(t *format.Table) bool {
		if s.queue != nil {
			return t.Role == format.RoleReceiver && t.Queue == s.queue.Ref
		}
		q := s.hub.Resolve(t.Queue)
		return t.Role == format.RoleReceiver && q != nil && q.Topic.Is(s.topic)
	})
}

// Close ends the sender, and the calls that wait in it. Its messages stay in the queue,
// unless that is transient and the sender created it.
func (s *Sender) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.close(); err != nil {
		return err
	}
	for _, cancel := range s.allocs {
		cancel()
	}
	if s.queue == nil {
		for _, out := range s.outlets {
			s.hub.Close(out.ring)
		}
	}
	s.leave()
	return nil
}
