package queue_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"
	"unsafe"

	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

// A segment makes peers, and checks at the end of its test that they left it sound.
type segment struct {
	*testing.T
	options sm.Options
	ctx     context.Context // ends a test that hangs
}

func newSegment(t *testing.T, options sm.Options) *segment {
	t.Helper()
	dir, err := os.MkdirTemp(shmfile.DefaultDir, "mcapool-test-")
	testenv.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	options.Dir, options.Name = dir, "queues"
	if options.Size == 0 {
		options.Size = 4 * mib
	}
	s := &segment{t, options, ctx}
	t.Cleanup(func() {
		cancel()
		s.check()
		testenv.Must(t, os.RemoveAll(dir))
	})
	return s
}

func (s *segment) check() {
	s.Helper()
	if report, err := shmfile.Inspect(s.options.Dir, s.options.Name, true); !errors.Is(err, os.ErrNotExist) && (err != nil || report.Problems != nil) {
		s.Errorf("the checker says: %q, %v", report.Problems, err)
	}
}

type peer struct {
	*segment
	pool mpool.Mpool
}

func (s *segment) join() peer {
	s.Helper()
	pool, err := sm.Open(s.options)
	s.ok(err)
	s.Cleanup(func() {
		s.check()
		s.ok(pool.Finalize())
	})
	return peer{s, pool}
}

func (s *segment) ok(err error) {
	s.Helper()
	testenv.Must(s.T, err)
}

func (s *segment) fails(err, kind error, phrases ...string) {
	s.Helper()
	testenv.WantError(s.T, err, kind, phrases...)
}

func (s *segment) soon() context.Context { return testenv.Soon(s.T) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func errOf[T any](_ T, err error) error { return err }

func (p peer) sender(name string, o queue.Options) *queue.Sender {
	return must(queue.OpenSender(p.pool, name, o))
}

func (p peer) receiver(name string, o queue.Options) *queue.Receiver {
	return must(queue.OpenReceiver(p.pool, name, o))
}

func (p peer) buffer(text string) mpool.Buffer {
	b := must(p.pool.Alloc(len(text), 0))
	copy(b.Bytes(), text)
	return b
}

// send sends each text as a buffer and as its header.
func (p peer) send(s *queue.Sender, texts ...string) {
	p.Helper()
	for _, text := range texts {
		p.ok(s.Send(p.ctx, p.buffer(text), []byte(text)))
	}
}

func (p peer) receive(r *queue.Receiver, text string, delivery int) queue.Message {
	p.Helper()
	m, err := r.TryReceive()
	p.ok(err)
	if string(m.Buffer.Bytes()) != text || string(m.Header) != text || m.Delivery != delivery {
		p.Fatalf("received %q with the header %q for time %d, want %q for time %d", m.Buffer.Bytes(), m.Header, m.Delivery, text, delivery)
	}
	return m
}

// drain acknowledges all that waits, and returns the headers.
func (p peer) drain(r *queue.Receiver) string {
	p.Helper()
	var headers []string
	for {
		m, err := r.TryReceive()
		if errors.Is(err, queue.ErrEmpty) {
			return fmt.Sprint(headers)
		}
		p.ok(err)
		headers = append(headers, string(m.Header))
		p.ok(m.Ack())
	}
}

func (p peer) wantDrained(r *queue.Receiver, want string) {
	p.Helper()
	if got := p.drain(r); got != want {
		p.Errorf("received %s, want %s", got, want)
	}
}

func (p peer) wantLive(buffers int64) {
	p.Helper()
	if live := must(mpool.StatsOf(p.pool)).LiveBuffers; live != buffers {
		p.Errorf("%d buffers are live, want %d", live, buffers)
	}
}

func (p peer) stats(name string) queue.Stats {
	p.Helper()
	for _, q := range must(queue.List(p.pool)) {
		if q.Name == name {
			return q
		}
	}
	p.Fatalf("there is no queue %q", name)
	return queue.Stats{}
}

// begin runs f in the background, and gives it time to fall asleep.
func begin(f func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	time.Sleep(5 * time.Millisecond)
	return done
}

var none queue.Options

func overrun(b mpool.Buffer) { unsafe.Slice(&b.Bytes()[0], len(b.Bytes())+1)[len(b.Bytes())] = 0 }
