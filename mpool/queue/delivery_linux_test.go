package queue_test

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
)

// kinds are the pools that differ in how holds are kept.
var kinds = map[string]sm.Options{
	"plain": {}, "on_demand": {OnDemand: true}, "persist": {Persist: true},
	"debug": {Pool: base.Options{Debug: true}}, "pinned": {Size: mib, Pool: base.Options{Registrar: base.Mlock()}},
}

// eachKind runs body with two peers of each kind of pool.
func eachKind(t *testing.T, body func(a, b peer)) {
	t.Helper()
	for name, options := range kinds {
		t.Run(name, func(t *testing.T) {
			s := newSegment(t, options)
			a, b := s.join(), s.join()
			body(a, b)
			a.wantLive(0)
		})
	}
}

func TestAMessageArrivesWithoutACopyAndEndsWithAck(t *testing.T) {
	eachKind(t, func(a, b peer) {
		s, r, sent := a.sender("q", none), b.receiver("q", none), a.buffer("one")
		place, header := must(mpool.Locate(a.pool, sent)), []byte("one")
		a.ok(s.Send(a.ctx, sent, header))
		clear(header)
		a.fails(a.pool.Free(sent), mpool.ErrStale)
		m := b.receive(r, "one", 1)
		if got := must(mpool.Locate(b.pool, m.Buffer)); got != place || must(mpool.Lookup(b.pool, m.Buffer.Bytes())) != m.Buffer {
			b.Errorf("the buffer is at %+v and was at %+v, or Lookup finds another", got, place)
		}
		b.fails(errOf(b.pool.Realloc(m.Buffer, 100)), mpool.ErrInvalid)
		b.fails(errOf(mpool.Transfer(b.pool, m.Buffer)), mpool.ErrInvalid)
		b.ok(m.Ack())
		b.fails(m.Ack(), mpool.ErrStale)
		b.fails(m.Nack(), mpool.ErrStale)
		b.fails(b.pool.Free(m.Buffer), mpool.ErrStale)

		long := strings.Repeat("h", queue.MaxHeader)
		a.ok(s.TrySend(mpool.Buffer{}, []byte(long)))
		b.wantDrained(r, "["+long+"]")
	})
}

func TestFreeIsNotAckAndOnlyTheReceiverEndsItsHold(t *testing.T) {
	eachKind(t, func(a, b peer) {
		s, r := a.sender("q", none), b.receiver("q", none)
		a.send(s, "1", "2", "3")
		freed, kept := b.receive(r, "1", 1), b.receive(r, "2", 1)
		b.ok(mpool.FreeSlice(b.pool, freed.Buffer.Bytes()))
		b.fails(b.pool.Free(freed.Buffer), mpool.ErrStale)
		b.ok(r.Close())
		b.fails(kept.Ack(), mpool.ErrClosed)
		a.send(s, "4")

		next := a.receiver("q", none)
		a.ok(a.receive(next, "3", 1).Ack())
		a.ok(a.receive(next, "1", 2).Ack())
		again := a.receive(next, "2", 2)
		a.ok(again.Nack())
		a.wantDrained(next, "[4 2]")
		a.ok(a.pool.Free(again.Buffer))
		a.wantLive(1)
		if q := a.stats("q"); string(kept.Buffer.Bytes()) != "2" || q.Redeliveries != 3 || q.Drops != 0 {
			a.Errorf("the kept buffer has %q, and the queue is %+v", kept.Buffer.Bytes(), q)
		}
		b.ok(b.pool.Free(kept.Buffer))
	})
}

func TestAForwardedMessageIsAHoldOfItsOwn(t *testing.T) {
	eachKind(t, func(a, b peer) {
		a.send(a.sender("in", none), "x")
		m, out := b.receive(b.receiver("in", none), "x", 1), b.sender("out", none)
		handle := must(mpool.Share(b.pool, m.Buffer))
		b.ok(out.Send(b.ctx, must(mpool.Import(b.pool, handle)), m.Header))
		b.ok(out.Send(b.ctx, m.Buffer, m.Header))
		b.fails(out.Send(b.ctx, m.Buffer, nil), mpool.ErrStale)
		b.ok(m.Ack())
		r := a.receiver("out", none)
		a.ok(a.receive(r, "x", 1).Ack())
		a.ok(a.pool.Free(must(mpool.Import(a.pool, handle))))
		a.ok(a.receive(r, "x", 1).Ack())
		a.fails(errOf(mpool.Import(a.pool, handle)), mpool.ErrStale)
	})
}

func TestWithOneDeliveryTheOnlyHoldArrivesAsTheOnlyHold(t *testing.T) {
	eachKind(t, func(a, b peer) {
		s, r := a.sender("q", queue.Options{MaxDeliveries: 1}), b.receiver("q", none)
		shared := a.buffer("shared")
		must(mpool.Share(a.pool, shared))
		a.ok(s.Send(a.ctx, shared, []byte("shared")))
		a.send(s, "own", "kept")
		for _, text := range []string{"shared", "own"} {
			m := b.receive(r, text, 1)
			grown := must(b.pool.Realloc(m.Buffer, 1000))
			b.ok(m.Nack())
			b.ok(b.pool.Free(grown))
		}
		b.wantDrained(r, "[kept]")
		if drops := b.stats("q").Drops; drops != 2 {
			b.Errorf("%d drops", drops)
		}
	})
}

func TestATopicGivesOneBlockToEachQueueThatItHasAtTheTime(t *testing.T) {
	eachKind(t, func(a, b peer) {
		s, on := must(queue.OpenTopic(a.pool, "t")), queue.Options{Topic: "t"}
		a.send(s, "nobody")
		first := b.receiver("first", on)
		a.send(s, "1")
		second := b.receiver("second", on)
		a.send(s, "2")
		a.wantLive(2)
		if senders, receivers, unrouted := must(second.Senders()), must(s.Receivers()), must(queue.Unrouted(b.pool)); senders != 1 || receivers != 2 || unrouted != 1 {
			a.Errorf("%d senders, %d receivers and %d unrouted", senders, receivers, unrouted)
		}
		b.wantDrained(first, "[1 2]")
		b.ok(queue.Delete(b.pool, "first"))
		a.send(s, "3")
		a.ok(s.Close())
		b.wantDrained(second, "[2 3]")
	})
}

func TestARegisteredBlockIsNotGrantedWhileItsPinLasts(t *testing.T) {
	a := newSegment(t, sm.Options{}).join()
	s, r, b := a.sender("q", none), a.receiver("q", none), must(a.pool.Alloc(3*mib, 0))
	pin := must(a.pool.Register(b.Bytes()[:1], mpool.LocalWrite))
	a.ok(s.Send(a.ctx, b, nil))
	a.ok(must(r.TryReceive()).Ack())
	a.fails(errOf(a.pool.Alloc(3*mib, 0)), mpool.ErrNoMemory)
	a.ok(a.pool.Deregister(pin))

	a.ok(s.Send(a.ctx, must(a.pool.Alloc(3*mib, 0)), nil))
	m := must(r.TryReceive())
	pin = must(a.pool.Register(m.Buffer.Bytes()[:1], mpool.LocalWrite))
	a.ok(m.Ack())
	a.fails(errOf(a.pool.Alloc(3*mib, 0)), mpool.ErrNoMemory)
	a.ok(a.pool.Deregister(pin))
	a.ok(a.pool.Free(must(a.pool.Alloc(3*mib, 0))))
}

func TestSendersTakeTurnsEvenAfterALongSilence(t *testing.T) {
	a := newSegment(t, sm.Options{}).join()
	busy, quiet, r := a.sender("q", none), a.sender("q", none), a.receiver("q", none)
	for range 3 {
		for range 3000 {
			a.send(busy, "b")
			a.wantDrained(r, "[b]")
		}
		a.send(busy, "b1", "b2", "b3")
		a.send(quiet, "q")
		if got := a.drain(r); got != "[q b1 b2 b3]" && got != "[b1 q b2 b3]" {
			a.Errorf("received %s", got)
		}
	}
}

func TestAReceiverAtItsLimitWaitsAndCanTakeWhatItGaveBack(t *testing.T) {
	a := newSegment(t, sm.Options{}).join()
	s, r := a.sender("q", queue.Options{Depth: 2000}), a.receiver("q", none)
	var held []queue.Message
	for i := range queue.MaxUnacknowledged + 2 {
		a.ok(s.TrySend(mpool.Buffer{}, fmt.Append(nil, i)))
	}
	for range queue.MaxUnacknowledged {
		held = append(held, must(r.TryReceive()))
	}
	a.fails(errOf(r.Receive(a.soon())), queue.ErrFull, `"q"`, "1024")
	waiter := begin(func() error { return errOf(r.Receive(a.ctx)) })
	a.ok(held[0].Ack())
	a.ok(<-waiter)
	a.ok(held[1].Nack())
	if m := must(r.TryReceive()); string(m.Header) != "1" || m.Delivery != 2 {
		a.Errorf("received %+v", m)
	}
}

func TestPurgeAndDeleteLeaveAReceiverItsHold(t *testing.T) {
	eachKind(t, func(a, b peer) {
		s, r := a.sender("q", none), b.receiver("q", none)
		a.send(s, "held", "back", "waits")
		m, back := b.receive(r, "held", 1), b.receive(r, "back", 1)
		b.ok(back.Nack())
		b.ok(b.pool.Free(back.Buffer))
		if n := must(queue.Purge(a.pool, "q")); n != 2 || a.stats("q").Drops != 2 || a.stats("q").Unacknowledged != 1 {
			a.Errorf("%d were purged, leaving %+v", n, a.stats("q"))
		}
		a.send(s, "goes")
		a.ok(queue.Delete(a.pool, "q"))
		a.wantLive(1)
		a.sender("q", none) // another queue, which the old ends must not reach
		unsent := a.buffer("unsent")
		for _, err := range []error{m.Ack(), s.TrySend(unsent, nil), errOf(s.Alloc(a.ctx, 1)), errOf(r.Receive(b.ctx)), errOf(r.Senders()), queue.Delete(a.pool, "other")} {
			a.fails(err, fs.ErrNotExist)
		}
		b.ok(r.Close())
		a.ok(s.Close())
		if string(m.Buffer.Bytes()) != "held" {
			b.Errorf("the held buffer has %q", m.Buffer.Bytes())
		}
		a.ok(a.pool.Free(unsent))
		b.ok(b.pool.Free(m.Buffer))
	})
}

func TestHooksSeeEveryHoldOfAMessage(t *testing.T) {
	a := newSegment(t, sm.Options{}).join()
	begun, live := 0, 0
	a.pool = mpool.Observe(a.pool, mpool.Hooks{Begin: func(mpool.Buffer) { begun++; live++ }, End: func(mpool.Buffer) { live-- }})
	s, r := a.sender("q", none), a.receiver("q", none)
	a.send(s, "1", "2")
	m := a.receive(r, "1", 1)
	a.ok(s.Send(a.ctx, m.Buffer, m.Header))
	a.ok(m.Ack())
	a.wantDrained(r, "[2 1]")
	if begun != 5 || live != 0 {
		t.Errorf("%d holds began, and %d have not ended", begun, live)
	}
}

func TestAStreamMakesNoGoAllocation(t *testing.T) {
	a := newSegment(t, sm.Options{}).join()
	s, r := a.sender("q", none), a.receiver("q", none)
	if n := testing.AllocsPerRun(1000, func() {
		must(0, s.Send(a.ctx, must(s.Alloc(a.ctx, 64)), nil))
		must(0, must(r.Receive(a.ctx)).Ack())
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
