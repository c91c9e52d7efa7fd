package queue_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
)

func TestManyWaitersShareOneThreadAndEachGetsItsOwn(t *testing.T) {
	seg := newSegment(t, sm.Options{})
	a, b := seg.join(), seg.join()
	const queues, each = 50, 4
	threads := pprof.Lookup("threadcreate").Count()
	var waiters sync.WaitGroup
	for i := range queues {
		r := b.receiver(fmt.Sprint(i), none)
		for range each {
			waiters.Go(func() {
				if m := must(r.Receive(b.ctx)); string(m.Header) != fmt.Sprint(i) || m.Ack() != nil {
					t.Errorf("queue %d gave %q", i, m.Header)
				}
			})
		}
		waiters.Go(func() {
			if err := errOf(r.Receive(b.soon())); !errors.Is(err, context.DeadlineExceeded) {
				t.Error(err)
			}
		})
	}
	time.Sleep(300 * time.Millisecond)
	if more := pprof.Lookup("threadcreate").Count() - threads; more > queues/2 {
		t.Errorf("%d threads were started", more)
	}
	for i := range queues {
		s := a.sender(fmt.Sprint(i), none)
		for range each {
			a.send(s, fmt.Sprint(i))
		}
	}
	waiters.Wait()
}

// In a bubble no poll comes unless its clock moves, so this shows that each call is woken.
func TestEveryWaitEndsAtOnceWhenItCan(t *testing.T) {
	seg := newSegment(t, sm.Options{})
	a, b := seg.join(), seg.join()
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		s, r, rival := a.sender("q", queue.Options{Depth: 1}), b.receiver("q", none), a.receiver("q", none)
		wakes := func(what string, wait, wake func() error) error {
			done := make(chan error, 1)
			go func() { done <- wait() }()
			if synctest.Wait(); len(done) > 0 {
				t.Fatalf("%s: the call did not wait: %v", what, <-done)
			}
			must(0, wake())
			if synctest.Wait(); len(done) == 0 {
				t.Fatalf("%s: the call still waits", what)
			}
			return <-done
		}
		var m queue.Message
		send := func() error { return s.Send(ctx, mpool.Buffer{}, nil) }
		receive := func(r *queue.Receiver) func() error {
			return func() (err error) {
				m, err = r.Receive(ctx)
				return err
			}
		}
		must(0, wakes("Send", receive(r), send))
		must(0, wakes("Nack", receive(rival), m.Nack))
		must(0, errors.Join(m.Ack(), send()))
		must(0, wakes("Receive", send, receive(r)))
		must(0, errors.Join(m.Ack(), receive(r)(), m.Ack()))
		hour, cancel := context.WithTimeout(ctx, time.Hour)
		defer cancel()
		if !errors.Is(errOf(r.Receive(hour)), context.DeadlineExceeded) || !errors.Is(wakes("Close", receive(r), r.Close), mpool.ErrClosed) ||
			wakes("Delete", receive(rival), func() error { return queue.Delete(b.pool, "q") }) == nil {
			t.Error("a wait ended with the wrong error")
		}
	})
}

func TestEveryMessageIsAcknowledgedOnceInEachQueueUnderContention(t *testing.T) {
	seg := newSegment(t, sm.Options{})
	const senders, each, queues = 3, 3000, 2
	ctx, finish := context.WithCancel(seg.ctx)
	var acks [queues][senders * each]atomic.Int32
	var total atomic.Int64
	var workers sync.WaitGroup
	for i := range 2 * queues {
		p, name, random := seg.join(), fmt.Sprint(i%queues), rand.New(rand.NewPCG(uint64(i), 0))
		r := p.receiver(name, queue.Options{Topic: "t", Depth: 8})
		workers.Go(func() {
			for m, err := r.Receive(ctx); err == nil; m, err = r.Receive(ctx) {
				n := binary.LittleEndian.Uint32(m.Buffer.Bytes())
				switch random.IntN(50) {
				case 0:
					must(0, errors.Join(r.Close(), p.pool.Free(m.Buffer)))
					r = p.receiver(name, none)
				case 1, 2:
					must(0, errors.Join(m.Nack(), p.pool.Free(m.Buffer)))
				default:
					must(0, m.Ack())
					if acks[i%queues][n].Add(1); total.Add(1) == queues*senders*each {
						finish()
					}
				}
			}
		})
	}
	for i := range senders {
		p := seg.join()
		topic, direct := must(queue.OpenTopic(p.pool, "t")), []*queue.Sender{p.sender("0", none), p.sender("1", none)}
		workers.Go(func() {
			for n := i * each; n < (i+1)*each; n++ {
				targets := direct
				if n%2 == 0 {
					targets = []*queue.Sender{topic}
				}
				for _, s := range targets {
					b := must(s.Alloc(ctx, 4))
					binary.LittleEndian.PutUint32(b.Bytes(), uint32(n))
					must(0, s.Send(ctx, b, nil))
				}
			}
		})
	}
	workers.Wait()
	finish()
	for q := range acks {
		for n := range acks[q] {
			if times := acks[q][n].Load(); times != 1 {
				t.Fatalf("queue %d had message %d acknowledged %d times", q, n, times)
			}
		}
	}
	seg.join().wantLive(0)
}

func TestCloseEndsAnAllocThatWaitsForThePool(t *testing.T) {
	eachKind(t, func(a, _ peer) {
		s, size := a.sender("q", none), a.options.Size*3/4
		held := must(a.pool.Alloc(size, 0))
		a.fails(errOf(s.Alloc(a.soon(), size)), context.DeadlineExceeded)
		waiter := begin(func() error { return errOf(s.Alloc(a.ctx, size)) })
		a.ok(s.Close())
		if a.fails(<-waiter, mpool.ErrClosed); a.ctx.Err() != nil {
			a.Error("Alloc waited for its deadline")
		}
		a.ok(a.pool.Free(held))
	})
}

// The runtime crashes at the next Sleep once a bubble's clock has reached its end, in 2262.
func TestWaitingForAMessageFromOutsideDoesNotUseUpABubblesClock(t *testing.T) {
	a := newSegment(t, sm.Options{}).join()
	s, sent := a.sender("q", none), make(chan error, 1)
	time.AfterFunc(100*time.Millisecond, func() { sent <- s.TrySend(mpool.Buffer{}, nil) })
	synctest.Test(t, func(t *testing.T) {
		must(0, must(a.receiver("q", none).Receive(t.Context())).Ack())
		if year := time.Now().Year(); year > 2100 {
			t.Errorf("the wait lasted until %d", year)
		}
	})
	a.ok(<-sent)
}

func TestWaitTakesNoMessageAndEndsAsReceiveDoes(t *testing.T) {
	seg := newSegment(t, sm.Options{})
	a, b := seg.join(), seg.join()
	s, r := a.sender("q", none), b.receiver("q", none)
	wait := func() error { return r.Wait(b.ctx) }
	seg.fails(r.Wait(b.soon()), context.DeadlineExceeded)

	waiting := begin(wait)
	a.send(s, "first")
	seg.ok(<-waiting)
	seg.ok(wait())
	first := b.receive(r, "first", 1)
	seg.fails(r.Wait(b.soon()), context.DeadlineExceeded)

	for range queue.MaxUnacknowledged - 1 {
		seg.ok(s.TrySend(mpool.Buffer{}, nil))
		must(r.TryReceive())
	}
	seg.ok(s.TrySend(mpool.Buffer{}, nil))
	seg.fails(r.Wait(b.soon()), queue.ErrFull)
	waiting = begin(wait)
	seg.ok(first.Ack())
	seg.ok(<-waiting)
	must(r.TryReceive())

	waiting = begin(wait)
	seg.ok(r.Close())
	seg.fails(<-waiting, mpool.ErrClosed)
	seg.ok(queue.Delete(a.pool, "q"))
}
