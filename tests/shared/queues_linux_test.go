package shared

import (
	"context"
	"errors"
	"io/fs"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
)

const jobs = "jobs"

func openSender(t *testing.T, pool mpool.Mpool, name string, o queue.Options) *queue.Sender {
	t.Helper()
	s, err := queue.OpenSender(pool, name, o)
	testenv.Must(t, err)
	return s
}

func openReceiver(t *testing.T, pool mpool.Mpool, name string) *queue.Receiver {
	t.Helper()
	r, err := queue.OpenReceiver(pool, name, queue.Options{})
	testenv.Must(t, err)
	return r
}

// post sends a unit for each of the fills.
func post(t *testing.T, s *queue.Sender, fills ...byte) {
	t.Helper()
	for _, with := range fills {
		b, err := s.Alloc(t.Context(), unit)
		testenv.Must(t, err)
		fill(b, with)
		testenv.Must(t, s.Send(t.Context(), b, nil))
	}
}

// wantMessage waits for a message, checks it and acknowledges it.
func wantMessage(t *testing.T, r *queue.Receiver, with byte, delivery int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), hang)
	defer cancel()
	m, err := r.Receive(ctx)
	testenv.Must(t, err)
	testenv.Must(t, errors.Join(verify(m.Buffer, with), m.Ack()))
	if m.Delivery != delivery {
		t.Fatalf("message %d came as delivery %d, want %d", with, m.Delivery, delivery)
	}
}

// receiving opens a receiver, and takes a message for each of the fills.
func (p *peer) receiving(name string, fills ...byte) *peer {
	p.t.Helper()
	p.do(request{Op: opOpenReceiver, Text: name})
	for _, with := range fills {
		p.do(request{Op: opReceive, Fill: with})
	}
	return p
}

// sending opens a sender, and sends a unit for each of the fills.
func (p *peer) sending(name string, fills ...byte) *peer {
	p.t.Helper()
	p.do(request{Op: opOpenSender, Text: name})
	for _, with := range fills {
		p.do(request{Op: opSend, Size: unit, Fill: with})
	}
	return p
}

func inspect(t *testing.T, o sm.Options) shmfile.Report {
	t.Helper()
	report, err := shmfile.Inspect(o.Dir, o.Name, true)
	if err != nil || len(report.Problems) > 0 {
		t.Fatalf("the checker found %q (error: %v)", report.Problems, err)
	}
	return report
}

func TestAKilledReceiversMessagesReachASleepingOne(t *testing.T) {
	o := fresh(t)
	pool := open(t, o)
	post(t, openSender(t, pool, jobs, queue.Options{}), 1, 2, 3)
	victim, heir := join(t, o).receiving(jobs, 1, 2, 3), join(t, o).receiving(jobs)
	victim.do(request{Op: opAck})
	heir.send(request{Op: opReceive, Fill: 1})
	time.Sleep(50 * time.Millisecond) // for it to fall asleep
	victim.kill()
	heir.await() // nobody else has made a call that could notice the death
	heir.do(request{Op: opAck})
	heir.do(request{Op: opReceive, Fill: 2})
	heir.do(request{Op: opAck})
	if q := inspect(t, o).Queues[0]; q.Redeliveries != 2 || q.Waiting.Buffers+q.Unacknowledged.Buffers+q.Drops != 0 {
		t.Errorf("the queue has %+v, want 2 redeliveries and no messages", q)
	}
	wantRoom(t, pool, o.Size)
}

func TestAStoppedReceiverKeepsOnlyItsOwnMessage(t *testing.T) {
	o := fresh(t)
	pool := open(t, o)
	post(t, openSender(t, pool, jobs, queue.Options{}), 1, 2)
	stopped, r := join(t, o).receiving(jobs, 1), openReceiver(t, pool, jobs)
	stopped.stop()
	wantMessage(t, r, 2, 1)
	ctx, cancel := context.WithTimeout(t.Context(), 150*time.Millisecond)
	defer cancel()
	_, err := r.Receive(ctx)
	testenv.WantError(t, err, context.DeadlineExceeded)
	stopped.kill()
	wantMessage(t, r, 1, 2)
}

// startClient leaves a client with one reply that it has taken and one that waits.
func startClient(t *testing.T, o sm.Options, reply func(name string)) *peer {
	t.Helper()
	client := join(t, o)
	client.do(request{Op: opOpenReceiver, Text: "replies", Queue: queue.Options{Transient: true}})
	reply("replies")
	client.do(request{Op: opReceive, Fill: 1})
	return client
}

func TestAKilledClientsReplyQueueLeavesNothingBehind(t *testing.T) {
	t.Run("with its server", func(t *testing.T) {
		o := fresh(t)
		pool := open(t, o)
		var s *queue.Sender
		startClient(t, o, func(name string) {
			s = openSender(t, pool, name, queue.Options{AttachOnly: true})
			post(t, s, 1, 2)
		}).kill()
		_, err := queue.OpenSender(pool, "replies", queue.Options{AttachOnly: true})
		testenv.WantError(t, err, fs.ErrNotExist)
		testenv.WantError(t, s.TrySend(mpool.Buffer{}, nil), fs.ErrNotExist, "ended with its creator")
		wantRoom(t, pool, o.Size)
		testenv.Must(t, errors.Join(s.Close(), pool.Finalize()))
		wantEmpty(t, o.Dir)
	})
	t.Run("with only a peer that uses no queues", func(t *testing.T) {
		o := fresh(t)
		pool := open(t, o)
		startClient(t, o, func(name string) { finalize(join(t, o).sending(name, 1, 2)) }).kill()
		wantRoom(t, pool, o.Size)
		if report := inspect(t, o); len(report.Queues) != 0 || len(report.Peers) != 1 {
			t.Errorf("the segment has the queues %+v and the peers %+v", report.Queues, report.Peers)
		}
		testenv.Must(t, pool.Finalize())
		wantEmpty(t, o.Dir)
	})
	t.Run("with a peer that only leaves", func(t *testing.T) {
		o := fresh(t)
		pool := open(t, o)
		startClient(t, o, func(name string) { finalize(join(t, o).sending(name, 1, 2)) }).kill()
		testenv.Must(t, pool.Finalize())
		wantEmpty(t, o.Dir)
	})
}

func TestSendersAndReceiversSeeEachOthersDeath(t *testing.T) {
	o := fresh(t)
	pool := open(t, o)
	s, r := openSender(t, pool, "out", queue.Options{}), openReceiver(t, pool, "in")
	for name, c := range map[string]struct {
		start func() *peer
		count func() (int, error)
	}{
		"Receivers": {func() *peer { return join(t, o).receiving("out") }, s.Receivers},
		"Senders":   {func() *peer { return join(t, o).sending("in", 1) }, r.Senders},
	} {
		want := func(want int) {
			t.Helper()
			if got, err := c.count(); got != want || err != nil {
				t.Fatalf("%s = %d, %v, want %d", name, got, err, want)
			}
		}
		first, second := c.start(), c.start()
		first.stop()
		want(2)
		first.kill()
		want(1)
		second.kill()
		want(0)
	}
}

func TestAChildUsesTheQueuesOfAnInheritedPool(t *testing.T) {
	eachBacking(t, func(t *testing.T, o sm.Options) {
		t.Helper()
		pool := open(t, o)
		child := start(t, exporting(t, pool))
		child.do(request{Op: opInherit})
		child.sending("results", 1) // the child adds the queues to the segment
		wantMessage(t, openReceiver(t, pool, "results"), 1, 1)
		post(t, openSender(t, pool, jobs, queue.Options{}), 2)
		child.receiving(jobs, 2).kill()
		wantMessage(t, openReceiver(t, pool, jobs), 2, 2)
		wantRoom(t, pool, o.Size)
		testenv.Must(t, pool.Finalize())
	})
}

func TestASegmentKeepsItsMessagesWhenAllItsPeersAreKilled(t *testing.T) {
	for name, sent := range map[string][]byte{"taken and waiting": {1, 2, 3}, "only taken": {1}} {
		t.Run(name, func(t *testing.T) {
			o := fresh(t)
			sender, receiver := join(t, o).sending(jobs, sent...), join(t, o).receiving(jobs, 1)
			sender.do(request{Op: opAlloc, Size: mib})
			sender.kill()
			receiver.kill()
			if report := inspect(t, o); !report.Kept || report.Queues[0].Waiting.Buffers != int64(len(sent)) {
				t.Fatalf("with no peer, the segment is kept: %v, and has %+v", report.Kept, report.Queues)
			}
			finalize(join(t, o)) // a peer that uses no queues leaves them too

			pool := open(t, o)
			r := openReceiver(t, pool, jobs)
			for _, with := range sent[1:] {
				wantMessage(t, r, with, 1)
			}
			wantMessage(t, r, 1, 2)
			wantRoom(t, pool, o.Size)
			testenv.Must(t, pool.Finalize())
			wantEmpty(t, o.Dir)
		})
	}
}
