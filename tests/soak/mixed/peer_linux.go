package mixed

import (
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/budget"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/mpool/store"
)

// A Peer makes random calls, all through one budget. Its methods panic if a check fails.
type Peer struct {
	Pool mpool.Mpool

	board     *Board
	seat      int
	rng       *rand.Rand
	budget    *budget.Budget
	store     *store.Store
	senders   [toTopic + 1]*queue.Sender
	receivers [len(Queues)]*queue.Receiver
	replies   *queue.Receiver
	kept      []hold
}

type hold struct {
	mpool.Buffer
	label
	charged bool
}

// Join opens the segment.
func Join(options sm.Options, board *Board, seat int, rng *rand.Rand) *Peer {
	p := &Peer{Pool: must(sm.Open(options)), board: board, seat: seat, rng: rng}
	p.budget = must(budget.New(p.Pool, "peer", quota))
	p.store = must(store.Open(p.budget))
	return p
}

// Run is the life of a peer's process. It joins and leaves until the calm.
func Run(dir string, board *Board, seat int, rng *rand.Rand) {
	for calm := false; !calm; {
		p := Join(sm.Options{Name: Segment, Dir: dir, AttachOnly: true}, board, seat, rng)
		for acts := rng.IntN(400); acts > 0 && !calm; acts-- {
			if p.Act(); rng.IntN(20) == 0 {
				ok(sm.Resize(p.Pool, int(board.Size.Load())), mpool.ErrInvalid, mpool.ErrUnavailable) // another was first, or is stopped in it
			}
			calm = board.Calm.Load() != 0
		}
		if calm {
			p.TakeQuota(context.Background())
		}
		p.Leave()
	}
}

// TakeQuota shows that the budget is back at zero after Rest: only then does it grant all of itself.
func (p *Peer) TakeQuota(ctx context.Context) {
	p.Rest()
	ok(p.budget.Free(must(p.budget.AllocContext(ctx, quota, 0))))
}

// Leave ends the peer, which must have leaked nothing.
func (p *Peer) Leave() {
	p.Rest()
	ok(errors.Join(p.budget.Finalize(), p.Pool.Finalize()))
}

// Rest closes the senders and receivers, and frees what the peer has kept.
func (p *Peer) Rest() {
	for route := range p.senders {
		p.close(route)
	}
	p.keepOnly(0)
}

// close ends what the peer has open of a route. The transient queue goes with the topic.
func (p *Peer) close(route int) {
	if s := &p.senders[route]; *s != nil {
		ok((*s).Close())
		*s = nil
	}
	r := &p.replies
	if route != toTopic {
		r = &p.receivers[route]
	}
	if *r != nil {
		ok((*r).Close())
		*r = nil
	}
}

// Act makes a few calls, and waits for a millisecond at most in each.
func (p *Peer) Act() {
	const firstLoad = 92
	action, name := p.rng.IntN(100), p.rng.IntN(SharedNames)
	ctx, patient := context.Background(), p.rng.IntN(64) == 0 // seldom, or most kills would find the peer asleep
	if patient || action >= firstLoad {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(1+p.rng.IntN(1000))*time.Microsecond)
		defer cancel()
	}
	switch {
	case action < 20:
		route, alloc := p.anyRoute(), p.alloc
		if patient {
			alloc = func(size int) (mpool.Buffer, error) { return p.sender(route).Alloc(ctx, size) }
		}
		if h, granted := p.fresh(alloc); granted {
			p.send(ctx, patient, route, h)
		}
	case action < 72:
		p.receive(ctx, patient, p.rng.IntN(len(Queues)))
	case action < 78:
		if h, granted := p.fresh(p.alloc); granted {
			p.put(name, h)
			p.kept = append(p.kept, h)
		}
	case action < 81:
		if h, granted := p.fresh(p.alloc); granted {
			p.board.Seat[p.seat].PutBegun.Store(h.tag)
			p.put(SharedNames+p.seat, h)
			p.board.Seat[p.seat].PutDone.Store(h.tag)
			p.kept = append(p.kept, h)
		}
	case action < 87:
		if h, found := p.get(name); found && action == 81 {
			p.send(ctx, patient, p.anyRoute(), h)
		} else if found {
			p.kept = append(p.kept, h)
		}
	case action < firstLoad:
		ok(p.store.Delete(strconv.Itoa(name)), fs.ErrNotExist)
	case action < 96:
		p.getOrLoad(ctx, name)
	case action < 99:
		p.useTransient()
	default:
		p.close(p.rng.IntN(len(p.senders)))
	}
	p.keepOnly(p.rng.IntN(8))
	p.board.Seat[p.seat].Acts.Add(1)
}

// keepOnly frees all but the newest holds, and compares the budget's charge with those.
func (p *Peer) keepOnly(n int) {
	for ; len(p.kept) > n; p.kept = p.kept[1:] {
		verify(p.kept[0].Bytes(), p.kept[0].header())
		ok(p.budget.Free(p.kept[0].Buffer))
	}
	var want int64
	for _, h := range p.kept {
		if h.charged {
			want += int64(h.size)
		}
	}
	if got := must(p.budget.Stats()).LiveBytes; got != want {
		failf("the budget is charged for %d bytes, and the peer has allocated %d", got, want)
	}
}

func (p *Peer) alloc(size int) (mpool.Buffer, error) { return p.budget.Alloc(size, 0) }

func (p *Peer) fresh(alloc func(size int) (mpool.Buffer, error)) (hold, bool) {
	l := label{tag: p.rng.Uint64(), size: p.rng.Uint32N(1 << p.rng.IntN(19))}
	b, err := alloc(int(l.size))
	l.fill(b.Bytes())
	return hold{b, l, true}, ok(err, mpool.ErrNoMemory, context.DeadlineExceeded)
}

func (p *Peer) anyRoute() int { return min(p.rng.IntN(toTopic+2), toTopic) }

func (p *Peer) sender(route int) *queue.Sender {
	switch s := &p.senders[route]; {
	case *s != nil:
	case route == toTopic:
		*s = must(queue.OpenTopic(p.budget, Topic))
	default:
		*s = must(queue.OpenSender(p.budget, strconv.Itoa(route), queue.Options{AttachOnly: true}))
	}
	return p.senders[route]
}

func (p *Peer) receiver(q int) *queue.Receiver {
	if p.receivers[q] == nil {
		p.receivers[q] = must(queue.OpenReceiver(p.budget, strconv.Itoa(q), Queues[q]))
	}
	return p.receivers[q]
}

// send keeps a hold that the queue refuses.
func (p *Peer) send(ctx context.Context, patient bool, route int, h hold) {
	s, sends := p.sender(route), &p.board.Seat[p.seat].Sends
	if sends.Load() == maxSends {
		p.kept = append(p.kept, h)
		return
	}
	h.id = uint32(p.seat*maxSends) + uint32(sends.Add(1)-1)
	r := &p.board.sent[h.id]
	r.route = byte(route)
	var err error
	if patient {
		err = s.Send(ctx, h.Buffer, h.header())
	} else {
		err = s.TrySend(h.Buffer, h.header())
	}
	if ok(err, queue.ErrFull, context.DeadlineExceeded) {
		r.outcome = accepted
	} else {
		r.outcome, p.kept = refused, append(p.kept, h)
	}
}

func (p *Peer) receive(ctx context.Context, patient bool, q int) {
	receive := p.receiver(q).TryReceive
	if patient {
		receive = func() (queue.Message, error) { return p.receiver(q).Receive(ctx) }
	}
	m, err := receive()
	if !ok(err, queue.ErrEmpty, context.DeadlineExceeded) {
		return
	}
	h, stage := p.accept(q, m)
	switch p.rng.IntN(16) {
	case 0:
		ok(m.Nack())
		p.kept = append(p.kept, h)
		return
	case 1:
		p.close(q) // which gives the message back
		p.kept = append(p.kept, h)
		return
	case 2:
		p.put(p.rng.IntN(SharedNames), h)
	case 3:
		before := len(p.kept)
		p.send(ctx, false, p.anyRoute(), h)
		p.kept = p.kept[:before] // Ack ends a hold that was refused
	}
	acknowledge(m, stage)
}

func (p *Peer) accept(q int, m queue.Message) (h hold, stage *byte) {
	h = hold{Buffer: m.Buffer, label: verify(m.Buffer.Bytes(), m.Header)}
	if stage = &p.board.sent[h.id].delivery[q]; *stage == acknowledged {
		failf("queue %d delivered message %#x again after its Ack", q, h.id)
	}
	*stage = received
	p.board.Seat[p.seat].Heard.Or(1 << (h.id / maxSends))
	return h, stage
}

func acknowledge(m queue.Message, stage *byte) {
	*stage = acknowledging
	ok(m.Ack())
	*stage = acknowledged
}

func (p *Peer) put(name int, h hold) {
	h.id = uint32(name)
	ok(p.store.Put(strconv.Itoa(name), h.Buffer, h.header()))
}

func stored(name int, b mpool.Buffer, header []byte) hold {
	h := hold{Buffer: b, label: verify(b.Bytes(), header)}
	if int(h.id) != name {
		failf("name %d has the buffer of name %d", name, h.id)
	}
	return h
}

func (p *Peer) get(name int) (hold, bool) {
	b, header, err := p.store.Get(strconv.Itoa(name))
	if !ok(err, fs.ErrNotExist) {
		return hold{}, false
	}
	return stored(name, b, header), true
}

func (p *Peer) getOrLoad(ctx context.Context, name int) {
	var loaded hold
	b, header, err := p.store.GetOrLoad(ctx, strconv.Itoa(name), func() (mpool.Buffer, []byte, error) {
		h, granted := p.fresh(p.alloc)
		if !granted {
			return mpool.Buffer{}, nil, mpool.ErrNoMemory
		}
		h.id, loaded = uint32(name), h
		return h.Buffer, h.header(), nil
	})
	if ok(err, mpool.ErrNoMemory, context.DeadlineExceeded) {
		h := stored(name, b, header)
		h.charged = b == loaded.Buffer
		p.kept = append(p.kept, h)
	}
}

// useTransient sends to a queue that ends with its seat's peer, and takes from this seat's.
func (p *Peer) useTransient() {
	name := func(seat int) string { return "replies " + strconv.Itoa(seat) }
	if p.replies == nil {
		p.replies = must(queue.OpenReceiver(p.budget, name(p.seat), queue.Options{Transient: true, Depth: 2}))
	}
	if m, err := p.replies.TryReceive(); ok(err, queue.ErrEmpty) {
		verify(m.Buffer.Bytes(), m.Header)
		ok(m.Ack())
	}
	s, err := queue.OpenSender(p.budget, name(p.rng.IntN(Seats)), queue.Options{AttachOnly: true})
	if !ok(err, fs.ErrNotExist) {
		return
	}
	if h, granted := p.fresh(p.alloc); granted && !ok(s.TrySend(h.Buffer, h.header()), queue.ErrFull, fs.ErrNotExist) {
		p.kept = append(p.kept, h)
	}
	ok(s.Close())
}
