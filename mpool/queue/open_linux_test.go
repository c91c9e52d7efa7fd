package queue_test

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"testing"

	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
)

func TestBadInputIsRefusedAndLosesNothing(t *testing.T) {
	seg := newSegment(t, sm.Options{})
	a, b := seg.join(), seg.join()
	s := a.sender("q", queue.Options{Depth: 4, Topic: "t"})
	for _, name := range []string{"", strings.Repeat("n", 256), "a\x1b[2J", "\xff"} {
		a.fails(errOf(queue.OpenSender(a.pool, name, none)), mpool.ErrInvalid, "name")
		a.fails(errOf(queue.OpenTopic(a.pool, name)), mpool.ErrInvalid, "name")
	}
	for option, o := range map[string]queue.Options{
		"Depth": {Depth: 5}, "DropOldest": {DropOldest: true}, "MaxDeliveries": {MaxDeliveries: 2}, "Topic": {Topic: "u"}, "Transient": {Transient: true},
	} {
		a.fails(errOf(queue.OpenReceiver(b.pool, "q", o)), mpool.ErrInvalid, option, `"q"`)
	}
	for _, o := range []queue.Options{{Depth: -1}, {Depth: 1 << 17}, {DropOldest: true}, {MaxDeliveries: -1}, {Topic: "\n"}} {
		a.fails(errOf(queue.OpenSender(a.pool, "new", o)), mpool.ErrInvalid)
	}
	a.fails(errOf(queue.OpenSender(a.pool, "new", queue.Options{AttachOnly: true})), fs.ErrNotExist, `"new"`)
	private := must(anon.Open(anon.Options{}))
	a.fails(errOf(queue.OpenSender(private, "q", none)), errors.ErrUnsupported, "sm")
	a.ok(private.Finalize())
	a.fails(errOf(queue.OpenReceiver(nil, "q", none)), mpool.ErrInvalid)
	a.fails(queue.Message{}.Ack(), mpool.ErrInvalid)

	own, foreign := a.buffer("own"), b.buffer("foreign")
	a.fails(s.Send(a.ctx, own, make([]byte, 257)), mpool.ErrInvalid, "257")
	a.fails(s.Send(nil, own, nil), mpool.ErrInvalid) //nolint:staticcheck // that is the mistake
	a.fails(s.Send(a.ctx, foreign, nil), mpool.ErrInvalid)
	a.fails(errOf(s.Alloc(a.ctx, 5*mib)), mpool.ErrTooLarge)
	a.ok(s.Close())
	for _, err := range []error{s.Send(a.ctx, own, nil), errOf(s.Alloc(a.ctx, 1)), errOf(s.Receivers()), s.Close()} {
		a.fails(err, mpool.ErrClosed)
	}
	a.ok(errors.Join(a.pool.Free(own), b.pool.Free(foreign)))
	if all := must(queue.List(a.pool)); len(all) != 1 || all[0].Waiting != 0 {
		t.Errorf("the queues are %+v", all)
	}
}

func TestDebugModeRefusesToSendABufferThatWasOverrun(t *testing.T) {
	a := newSegment(t, sm.Options{Pool: base.Options{Debug: true}}).join()
	s, b := a.sender("q", none), a.buffer("ab")
	overrun(b)
	a.fails(s.TrySend(b, nil), mpool.ErrCorrupt, "overrun")
	a.ok(a.pool.Free(b))
}

func TestTheStatedNumbersFit(t *testing.T) {
	a := newSegment(t, sm.Options{Size: mib}).join()
	var receivers []*queue.Receiver
	for i := range 64 {
		a.send(a.sender("0", none), fmt.Sprint(i))
		receivers = append(receivers, a.receiver("0", none))
	}
	for _, r := range receivers {
		a.ok(must(r.TryReceive()).Ack())
	}
	for i := 1; i < 1024; i++ {
		a.ok(a.sender(fmt.Sprint(i), none).Close())
	}
	a.fails(errOf(queue.OpenSender(a.pool, "one more", none)), mpool.ErrNoMemory, "1024 queues")
	a.ok(queue.Delete(a.pool, "7"))
	a.sender("one more", none)
}

func TestRivalCreatorsMeetInOneQueue(t *testing.T) {
	seg := newSegment(t, sm.Options{})
	peers := []peer{seg.join(), seg.join(), seg.join()}
	for round := range 200 {
		var rivals sync.WaitGroup
		for _, p := range peers {
			rivals.Go(func() {
				s := p.sender(fmt.Sprint(round), none)
				must(0, errors.Join(s.TrySend(mpool.Buffer{}, nil), s.Close()))
			})
		}
		rivals.Wait()
		if n := must(queue.Purge(peers[0].pool, fmt.Sprint(round))); n != len(peers) {
			t.Fatalf("the queue had %d messages", n)
		}
	}
}

func TestATransientQueueEndsWithItsCreator(t *testing.T) {
	for _, finalize := range []bool{false, true} {
		seg := newSegment(t, sm.Options{})
		client, server := seg.join(), seg.join()
		r := client.receiver("reply", queue.Options{Transient: true, Depth: 1})
		server.ok(server.sender("reply", queue.Options{Transient: true}).Close())
		s, second := server.sender("reply", queue.Options{AttachOnly: true}), server.buffer("2")
		server.send(s, "1")
		waiter := begin(func() error { return s.Send(server.ctx, second, nil) })
		if finalize {
			client.ok(client.pool.Finalize())
		} else {
			client.ok(r.Close())
		}
		server.fails(<-waiter, fs.ErrNotExist, "creator")
		server.ok(server.pool.Free(second))
		server.wantLive(0)
	}
}

func TestFinalizeEndsTheWaitersAndGivesMessagesBack(t *testing.T) {
	seg := newSegment(t, sm.Options{})
	a, b := seg.join(), seg.join()
	a.send(a.sender("q", none), "held")
	r := b.receiver("q", none)
	m := b.receive(r, "held", 1)
	waiters := []<-chan error{begin(func() error { return errOf(r.Receive(b.ctx)) }), begin(func() error { return errOf(r.Receive(b.ctx)) })}
	b.fails(b.pool.Finalize(), mpool.ErrLeak)
	for _, err := range []error{<-waiters[0], <-waiters[1], m.Ack(), r.Close(), errOf(queue.List(b.pool)), errOf(queue.OpenTopic(b.pool, "t"))} {
		b.fails(err, mpool.ErrClosed)
	}
	copy(m.Buffer.Bytes(), "late")
	a.ok(a.receive(a.receiver("q", none), "held", 2).Ack())
}

func TestASegmentStaysForItsMessagesAndTopics(t *testing.T) {
	for _, c := range []struct {
		options  queue.Options
		messages []string
		stays    bool
	}{{none, nil, false}, {none, []string{"1"}, true}, {queue.Options{Topic: "t"}, nil, true}, {queue.Options{Topic: "t", Transient: true}, []string{"1"}, false}} {
		seg := newSegment(t, sm.Options{})
		a := seg.join()
		a.send(a.sender("q", c.options), c.messages...)
		a.ok(a.pool.Finalize())
		if err := shmfile.Remove(seg.options.Dir, seg.options.Name, false, false); !c.stays {
			a.fails(err, fs.ErrNotExist)
		} else {
			a.fails(err, shmfile.ErrKept)
			seg.check()
			b := seg.join()
			b.wantDrained(b.receiver("q", queue.Options{AttachOnly: true}), fmt.Sprint(c.messages))
		}
	}
}

func TestFinalizeReportsMessagesThatNobodyCanComeBackFor(t *testing.T) {
	t.Setenv("SLURM_JOB_ID", "7")
	t.Setenv("SLURM_STEP_ID", "0")
	seg := newSegment(t, sm.Options{})
	for _, options := range []sm.Options{{Backing: sm.Memfd, Size: mib}, {Dir: seg.options.Dir, Size: mib}} {
		a := peer{seg, must(sm.Open(options))}
		a.send(a.sender("q", none), "1", "2")
		a.fails(a.pool.Finalize(), mpool.ErrLeak, `"q"`, "2 in all")
	}
	if left := must(shmfile.List(seg.options.Dir)); left != nil {
		t.Errorf("%q stayed", left)
	}
}

func TestFinalizeEndsAWaitingSendOnEveryKindOfPool(t *testing.T) {
	for name, options := range kinds {
		t.Run(name, func(t *testing.T) {
			a := newSegment(t, options).join()
			s := a.sender("q", queue.Options{Depth: 1})
			a.send(s, "1")
			waiter := begin(func() error { return s.Send(a.ctx, mpool.Buffer{}, nil) })
			a.ok(a.pool.Finalize())
			a.fails(<-waiter, mpool.ErrClosed)
		})
	}
}

func TestAClientThatRestartsBeforeItIsRecoveredGetsANewTransientQueue(t *testing.T) {
	s := newSegment(t, sm.Options{})
	dead, restarted := s.join(), s.join()
	old := must(queue.OpenReceiver(dead.pool, "replies", queue.Options{Transient: true}))
	s.ok(must(queue.OpenSender(restarted.pool, "replies", queue.Options{})).TrySend(mpool.Buffer{}, []byte("late")))
	// So it looks while a third peer has the dead one's lock, and is stopped.
	access := must(heap.AccessTo(dead.pool, "queues"))
	must(access.Peer.Queues(false)).Meta.Header.Slots[access.Peer.Slot].MarkDead()

	replies := must(queue.OpenReceiver(restarted.pool, "replies", queue.Options{Transient: true}))
	_, err := replies.TryReceive()
	s.fails(err, queue.ErrEmpty)
	s.ok(old.Close())
	_, err = replies.TryReceive()
	s.fails(err, queue.ErrEmpty)
}
