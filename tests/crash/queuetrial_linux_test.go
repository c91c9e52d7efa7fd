//go:build mcapool_steps

package crash

import (
	"io/fs"
	"time"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/mpool/queue"
)

// The lives of a trial's ledger.
const (
	rivalLife = 1 + iota
	casualtyLife
	victimLife
)

var queueVariants = []variant{
	{"killed with no rival", nil, true},
	{"killed after the rival used the queues", (*trial).useQueues, true},
	{"continued after the rival used the queues", (*trial).useQueues, false},
	{"continued after the rival made the queues anew", (*trial).remakeQueues, false},
}

func (t *trial) beginQueues() {
	log, file := newLog[ledger]()
	t.ledger, t.clerk = file, newClerk(t.peer, log, rivalLife, t.queues)
	for q, o := range t.queues {
		if o.Transient { // it is the victim's
			t.clerk.queues[q].AttachOnly = true
			t.clerk.ledger.deleted[q].Store(true)
		}
	}
}

// post leaves messages in a queue, from a sender that stays open.
func (c *clerk) post(q, messages int) *sender {
	s := c.openSender(q)
	for range messages {
		c.send(s, c.alloc(small))
	}
	return s
}

// useQueues takes all that the stopped victim does not have, and sends enough for each cell and
// block that the victim knows of to be used again. It keeps one message, and leaves one waiting.
func (t *trial) useQueues() {
	c := t.clerk
	t.wakeSleeper()
	for q := range t.queues {
		r := c.openReceiver(q)
		if r == nil {
			continue
		}
		c.drain(r)
		t.checkHeldUp(q)
		senders := []*sender{c.openSender(q)}
		for _, s := range c.senders[:len(c.senders)-1] {
			if len(s.queues) == 1 && s.queues[0] == q {
				senders = append(senders, s)
			}
		}
		for _, s := range senders {
			for i := range t.queues[q].Depth + 1 {
				h := t.alloc(small)
				if i == 0 {
					t.share(h)
				}
				if !c.send(s, h) {
					failf("a stopped peer kept the rival from sending to queue %d", q)
				}
				d := c.take(r)
				if d == nil {
					failf("a stopped peer kept the rival from its own message in queue %d", q)
				}
				c.ack(d)
			}
		}
		c.send(senders[0], t.alloc(small))
		c.take(r)
		c.send(senders[0], t.alloc(small))
	}
	t.freeAll()
	t.fill(small) // a block that was freed too early is overwritten
}

// checkHeldUp follows the draining of a queue. Beyond the messages that the ledger knows them to
// have, the victim and the casualty may each have been taking one.
func (t *trial) checkHeldUp(q int) {
	s, _ := t.clerk.stats(q)
	if _, unheld, _ := t.clerk.ledger.open(q); unheld-s.Drops > 1+t.deaths(false) && !t.clerk.ledger.deleted[q].Load() {
		failf("a stopped peer holds up %d messages of queue %d", unheld-s.Drops, q)
	}
}

func (t *trial) deaths(victim bool) (n int64) {
	for _, died := range []bool{victim, t.casualty != ""} {
		if died {
			n++
		}
	}
	return n
}

// remakeQueues gives the entries, endpoints and cells that the victim knows of to new queues of the same names.
func (t *trial) remakeQueues() {
	t.wakeSleeper()
	t.clerk.closeAll()
	for q := range t.queues {
		t.clerk.delete(q)
	}
	for q := range t.queues {
		if r := t.clerk.openReceiver(q); r != nil {
			t.clerk.post(q, 2)
			t.clerk.nack(t.clerk.take(r))
		}
	}
	t.freeAll()
	t.fill(small)
}

// startSleeper returns once a goroutine of the rival's has asked to be woken for a message.
func (t *trial) startSleeper() {
	c := newClerk(&peer{pool: t.pool}, t.clerk.ledger, rivalLife, t.queues)
	c.patience = hangLimit
	r := c.openReceiver(0)
	t.sleeper = begin(func() {
		c.ack(c.take(r))
		c.closeAll()
	})
	for t.clerk.area().Queue[0].Sleeping.Load() == 0 {
		time.Sleep(100 * time.Microsecond)
	}
}

// wakeSleeper shows that a message reaches the sleeper, whatever has become of the victim's wake-up.
func (t *trial) wakeSleeper() {
	if t.sleeper != nil {
		t.clerk.closeSender(t.clerk.post(0, 1))
		ok(<-t.sleeper)
		t.sleeper = nil
	}
}

// endQueues accounts for every message, and deletes the queues.
func (t *trial) endQueues() {
	c := t.clerk
	t.freeAll()
	t.wakeSleeper()
	c.closeAll()
	t.freeAll()
	// A queue with a topic keeps the segment, for the checks that need it to have no peer.
	ok(must(queue.OpenSender(t.pool, "anchor", queue.Options{Topic: "anchor"})).Close())
	if !t.memfd {
		t.finalize()
		check(t.root)
		t.peer = join(t.options)
		c.peer = t.peer
	}
	for q, o := range t.queues {
		_, exists := c.stats(q)
		if exists && o.Transient {
			failf("queue %d has outlived its creator", q)
		}
		if exists && t.variant.rival == nil { // a Delete that has not taken effect has ended no message
			c.ledger.deleted[q].Store(false)
		}
		drops := c.settle(q, t.deaths(t.variant.kill))
		if drops != 0 && !o.DropOldest && o.MaxDeliveries == 0 && !t.purges {
			failf("queue %d, which is to lose nothing, dropped %d messages", q, drops)
		}
	}
	c.deleteAll()
	unmapLog(c.ledger)
	ok(t.ledger.Close())
}

func (c *clerk) purge(q int) {
	_, err := queue.Purge(c.pool, queueName(q))
	granted(err, fs.ErrNotExist)
}

// leaveProposal stands in for a creator that has stopped after proposing the first queue. It goes
// on, and finds itself rejected, once the victim has gone.
func (t *trial) leaveProposal() {
	ok(must(queue.OpenSender(t.pool, queueName(0), t.queues[0])).Close())
	ok(queue.Delete(t.pool, queueName(0)))
	set := func(state format.OwnerWord) {
		messages := must(heap.AccessTo(t.pool, "queues"))
		q := &must(messages.Peer.Queues(false)).Queue[0]
		q.Control.Store(uint64(q.Load().Then(format.Claimed, 0).Then(state, messages.Peer.Slot)))
	}
	set(format.Proposed)
	t.epilogue = append(t.epilogue, func() { set(format.Unused) })
}
