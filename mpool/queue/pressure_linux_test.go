package queue_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
)

func TestDepthCountsWhatWaitsAndANewSenderTakesItOver(t *testing.T) {
	eachKind(t, func(a, b peer) {
		s, r := a.sender("q", queue.Options{Depth: 3}), b.receiver("q", none)
		a.send(s, "1", "2", "3")
		m := b.receive(r, "1", 1)
		a.send(s, "4")
		a.ok(s.Close())
		s = b.sender("q", none)
		fifth := b.buffer("5")
		err := s.Send(b.soon(), fifth, nil)
		b.fails(err, context.DeadlineExceeded)
		b.fails(err, queue.ErrFull, `"q"`, "depth of 3")
		b.fails(errOf(s.Alloc(b.soon(), 1)), queue.ErrFull)
		waiter := begin(func() error { return s.Send(b.ctx, fifth, []byte("5")) })
		b.ok(b.receive(r, "2", 1).Ack())
		b.ok(<-waiter)
		b.ok(m.Ack())
		b.wantDrained(r, "[3 4 5]")
	})
}

func TestDropOldestKeepsTheNewestAndHoldsNoTopicUp(t *testing.T) {
	eachKind(t, func(a, b peer) {
		latest, all := b.receiver("latest", queue.Options{Topic: "t", Depth: 1, DropOldest: true}), b.receiver("all", queue.Options{Topic: "t", Depth: 3})
		s := must(queue.OpenTopic(a.pool, "t"))
		a.send(s, "1", "2", "3")
		refused := a.buffer("4")
		a.fails(s.Send(a.soon(), refused, nil), queue.ErrFull, `"all"`)
		a.ok(a.pool.Free(refused))
		b.wantDrained(all, "[1 2 3]")
		a.fails(s.TrySend(refused, nil), mpool.ErrStale)
		b.wantDrained(latest, "[3]")
		if drops := b.stats("latest").Drops; drops != 2 {
			b.Errorf("%d drops", drops)
		}
	})
}

// fill sends buffers of 64 KiB until s is full, and returns how many.
func (p peer) fill(s *queue.Sender) (sent int) {
	for ; sent < 1000; sent++ {
		b := must(p.pool.Alloc(64*kib, 0))
		if err := s.TrySend(b, nil); err != nil {
			p.fails(err, queue.ErrFull, "sm.backlog")
			p.ok(p.pool.Free(b))
			break
		}
	}
	return sent
}

func TestABacklogTakesHalfThePoolAndAnEmptyQueueStillTakesOne(t *testing.T) {
	for backlog, want := range map[int]int{0: 32, mib: 16} {
		seg := newSegment(t, sm.Options{Backlog: backlog})
		a, b := seg.join(), seg.join()
		first, second := a.sender("first", none), b.sender("second", none)
		if sent, more := a.fill(first), b.fill(second); sent != want || more != 1 {
			t.Errorf("the queues took %d and %d, want %d and 1", sent, more, want)
		}
		a.fails(errOf(a.pool.Alloc(4*mib, 0)), mpool.ErrNoMemory, fmt.Sprintf(`queue "first": %d buffers`, want))

		newest := a.sender("newest", queue.Options{Depth: 10, DropOldest: true})
		a.send(newest, "1", "2", "3")
		a.wantDrained(a.receiver("newest", none), "[3]")

		waiter := begin(func() error { return second.Send(b.ctx, must(b.pool.Alloc(64*kib, 0)), nil) })
		r := a.receiver("first", none)
		a.ok(must(r.TryReceive()).Ack())
		a.ok(must(r.TryReceive()).Ack())
		b.ok(<-waiter)
	}
}

func TestATopicsMessageCountsOnce(t *testing.T) {
	a := newSegment(t, sm.Options{}).join()
	for i := range 8 {
		a.receiver(fmt.Sprint(i), queue.Options{Topic: "t"})
	}
	if sent := a.fill(must(queue.OpenTopic(a.pool, "t"))); sent != 32 {
		t.Errorf("the topic took %d", sent)
	}
}

func TestUnsentBuffersCountUntilTheyAreSentOrFreed(t *testing.T) {
	seg := newSegment(t, sm.Options{})
	a, b := seg.join(), seg.join()
	s, other := a.sender("q", none), b.sender("other", none)
	first, second := must(s.Alloc(a.ctx, mib)), must(s.Alloc(a.ctx, mib))
	a.fails(errOf(s.Alloc(a.soon(), mib)), queue.ErrFull)
	a.ok(s.TrySend(first, nil))
	b.send(other, "an empty queue takes one")
	waiter := begin(func() error { return other.Send(b.ctx, b.buffer("waits"), nil) })
	if len(waiter) > 0 {
		t.Error("a message passed the limit")
	}
	a.ok(a.pool.Free(second))
	b.ok(<-waiter)
}

func TestAFullPoolStillDrainsAndForwards(t *testing.T) {
	a := newSegment(t, sm.Options{Size: mib}).join()
	in, r, out := a.sender("in", none), a.receiver("in", none), a.sender("out", none)
	a.send(in, "1", "2")
	var held []mpool.Buffer
	for b, err := a.pool.Alloc(64, 0); err == nil; b, err = a.pool.Alloc(64, 0) {
		held = append(held, b)
	}
	m := a.receive(r, "1", 1)
	a.ok(out.TrySend(m.Buffer, m.Header))
	a.ok(m.Ack())

	// With no share record either, a message is given back once its buffer is freed.
	for _, b := range held {
		if _, err := mpool.Share(a.pool, b); errors.Is(err, mpool.ErrNoMemory) {
			break
		}
	}
	m = a.receive(r, "2", 1)
	a.fails(out.TrySend(m.Buffer, nil), queue.ErrFull, "record")
	a.ok(r.Close())
	r = a.receiver("in", none)
	a.wantDrained(r, "[]")
	a.ok(a.pool.Free(m.Buffer))
	a.wantDrained(r, "[2]")
	a.wantDrained(a.receiver("out", none), "[1]")
	for _, b := range held {
		a.ok(a.pool.Free(b))
	}
	a.wantLive(0)
}

func TestTheBacklogsOfDepartedTopicSendersAddUp(t *testing.T) {
	a := newSegment(t, sm.Options{}).join()
	topics := []string{"first", "second"}
	for _, topic := range topics {
		a.receiver(topic, queue.Options{Topic: topic})
	}
	for _, topic := range topics {
		s := must(queue.OpenTopic(a.pool, topic))
		for range 16 {
			a.ok(s.TrySend(must(a.pool.Alloc(64*kib, 0)), nil))
		}
		a.ok(s.Close())
	}
	if sent := a.fill(a.sender("third", none)); sent != 1 {
		t.Errorf("a queue took %d beyond the limit", sent)
	}
}

func TestTheSendersOfAnEmptyQueueCannotFillThePoolBetweenThem(t *testing.T) {
	for _, topic := range []bool{false, true} {
		a := newSegment(t, sm.Options{}).join()
		a.receiver("q", queue.Options{Topic: "t"})
		var unsent []mpool.Buffer
		for range 14 {
			s := a.sender("q", none)
			if topic {
				s = must(queue.OpenTopic(a.pool, "t"))
			}
			if b, err := s.Alloc(a.soon(), 256*kib); err == nil {
				unsent = append(unsent, b)
			}
		}
		if len(unsent) != 10 {
			t.Errorf("the senders have %d sixteenths of the pool, want 10", len(unsent))
		}
		result := must(a.sender("results", none).Alloc(a.ctx, 256*kib)) // another empty queue still takes one
		for _, b := range append(unsent, result) {
			a.ok(a.pool.Free(b))
		}
	}
}

func TestSendersThatJoinedOneByOneKeepToTheLimit(t *testing.T) {
	a := newSegment(t, sm.Options{Size: 64 * mib}).join()
	r := a.receiver("q", queue.Options{Depth: 1024})
	var senders []*queue.Sender
	for i := range 64 {
		senders = append(senders, a.sender("q", none))
		a.send(senders[i], "1")
		a.wantDrained(r, "[1]")
	}
	sent := 0
	for _, s := range slices.Backward(senders) {
		sent += a.fill(s)
	}
	if limit := 512; sent > limit+limit/8 {
		t.Errorf("%d messages wait, and the limit is %d", sent, limit)
	}
}

func TestATopicsBacklogOfSmallBuffersLeavesRecords(t *testing.T) {
	a := newSegment(t, sm.Options{}).join()
	deep := queue.Options{Topic: "t", Depth: 10_000}
	a.receiver("first", deep)
	a.receiver("second", deep)
	for s := must(queue.OpenTopic(a.pool, "t")); ; {
		b, err := s.Alloc(a.soon(), 64)
		if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, queue.ErrFull) { // the machine is busy
			continue
		}
		if err == nil {
			err = s.TrySend(b, nil)
		}
		if err != nil {
			a.fails(err, queue.ErrFull, "sm.backlog")
			other := a.buffer("other")
			a.ok(errOf(mpool.Share(a.pool, other)))
			a.ok(errors.Join(a.pool.Free(b), a.pool.Free(other)))
			return
		}
	}
}

func TestAMessageCountsForItsWholeBlock(t *testing.T) {
	a := newSegment(t, sm.Options{}).join()
	s, sent := a.sender("q", none), 0
	for ; ; sent++ {
		b, err := a.pool.Alloc(100, 32*kib)
		a.ok(err)
		if s.TrySend(b, nil) != nil {
			a.ok(a.pool.Free(b))
			break
		}
	}
	if sent != 64 {
		t.Errorf("%d blocks of 32 KiB wait, want 64", sent)
	}
}

func TestABacklogOfMixedSizesLeavesAGapForLargeResults(t *testing.T) {
	for _, debug := range []bool{false, true} {
		a := newSegment(t, sm.Options{Size: 16 * mib, Pool: base.Options{Debug: debug}}).join()
		s, r, random := a.sender("q", none), a.receiver("q", none), rand.New(rand.NewPCG(1, 2))
		for range 30 {
			for full := false; !full; {
				ctx, cancel := context.WithTimeout(a.ctx, time.Millisecond)
				b, err := s.Alloc(ctx, 1+random.IntN(1<<(10+random.IntN(11))))
				if cancel(); err == nil {
					a.ok(s.TrySend(b, nil))
				}
				full = errors.Is(err, queue.ErrFull)
			}
			a.ok(a.pool.Free(must(a.pool.Alloc(5*mib, 0))))
			for range a.stats("q").Waiting / 2 {
				a.ok(must(r.TryReceive()).Ack())
			}
		}
	}
}
