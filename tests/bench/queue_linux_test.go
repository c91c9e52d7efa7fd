package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
)

// A talker is one side of a round trip.
type talker interface {
	send(size int) error
	receive() error
}

func answer(t talker) func(n, size int) error {
	return func(n, size int) (err error) {
		for ; n > 0 && err == nil; n-- {
			if err = t.receive(); err == nil {
				err = t.send(size)
			}
		}
		return err
	}
}

// queues talks through queues with default options. It takes each message from every one of in.
type queues struct {
	pool  mpool.Mpool
	out   *queue.Sender
	in    []*queue.Receiver
	polls bool
}

// openAsker sends to the queue "there", or to the topic if there are several subscribers.
func openAsker(pool mpool.Mpool, subscribers int, polls bool) (q *queues, err error) {
	q = &queues{pool: pool, polls: polls}
	if subscribers > 1 {
		q.out, err = queue.OpenTopic(pool, "there")
	} else {
		q.out, err = queue.OpenSender(pool, "there", queue.Options{})
	}
	return q, errors.Join(err, q.listen("back", queue.Options{}))
}

func openAnswerer(pool mpool.Mpool, subscribers int, polls bool) (q *queues, err error) {
	q = &queues{pool: pool, polls: polls}
	if q.out, err = queue.OpenSender(pool, "back", queue.Options{}); subscribers == 1 {
		return q, errors.Join(err, q.listen("there", queue.Options{}))
	}
	for i := range subscribers {
		err = errors.Join(err, q.listen(strconv.Itoa(i), queue.Options{Topic: "there"}))
	}
	return q, err
}

func (q *queues) listen(name string, o queue.Options) error {
	r, err := queue.OpenReceiver(q.pool, name, o)
	q.in = append(q.in, r)
	return err
}

func (q *queues) send(size int) error {
	buffer, err := q.pool.Alloc(size, 0)
	if err != nil {
		return err
	}
	touch(buffer.Bytes())
	return q.out.Send(context.Background(), buffer, nil)
}

func (q *queues) receive() error {
	for _, r := range q.in {
		m, err := r.TryReceive()
		for polls := 0; err == queue.ErrEmpty; polls++ { //nolint:errorlint // it is never wrapped, and this is timed
			if q.polls && polls < 1<<28 { // several seconds
				m, err = r.TryReceive()
			} else {
				m, err = r.Receive(context.Background())
			}
		}
		if err != nil {
			return err
		}
		if err := checkEnds(m.Buffer.Bytes()); err != nil {
			return err
		}
		if err := m.Ack(); err != nil {
			return err
		}
	}
	return nil
}

func checkEnds(mem []byte) error {
	if mem[0] != 1 || mem[len(mem)-1] != 1 {
		return errors.New("the block's ends are not what was sent")
	}
	return nil
}

// queuePartner returns the second process's loop for a benchmark of this file.
func queuePartner(pool mpool.Mpool, work string, size int, detail string) (func(n, size int) error, error) {
	if work == "socket" {
		conn, err := net.Dial("unix", detail)
		if err != nil {
			return nil, err
		}
		s, err := newSocket(conn, size)
		return answer(s), err
	}
	subscribers, _ := strconv.Atoi(detail) // which the parent has written
	q, err := openAnswerer(pool, subscribers, work == "poll")
	if work != "drain" {
		return answer(q), err
	}
	return func(n, _ int) (err error) {
		for ; n > 0 && err == nil; n-- {
			err = q.receive()
		}
		return err
	}, err
}

func tripPool(b *testing.B, size int) mpool.Mpool {
	pool, err := sm.Open(sm.Options{Backing: sm.Memfd, Size: max(tripBlocks*size, 8<<20)})
	return opened(b, pool, err).pool
}

// startQueues starts a partner, and returns once that has opened its queues.
func startQueues(b *testing.B, pool mpool.Mpool, work string, size, subscribers int) (talker, partner) {
	here, err := openAsker(pool, subscribers, work == "poll")
	must(b, err)
	there := startPartner(b, pool, work, size, strconv.Itoa(subscribers))
	must(b, errors.Join(there.begin(0), there.wait()))
	return here, there
}

// socket talks through a Unix socket at its fastest: by blocking calls, with large kernel
// buffers, and from one buffer that it reuses.
type socket struct {
	file *os.File
	mem  []byte
}

func newSocket(conn net.Conn, size int) (*socket, error) {
	unix := conn.(*net.UnixConn)
	sizeErr := unix.SetWriteBuffer(4 << 20)
	file, err := unix.File()
	if err == nil {
		file.Fd() // which makes its calls block
	}
	return &socket{file, make([]byte, size)}, errors.Join(sizeErr, err, conn.Close())
}

func (s *socket) send(int) error {
	touch(s.mem)
	_, err := s.file.Write(s.mem)
	return err
}

func (s *socket) receive() error {
	if _, err := io.ReadFull(s.file, s.mem); err != nil {
		return err
	}
	return checkEnds(s.mem)
}

func startSocket(b *testing.B, size int) (talker, partner) {
	listener, err := net.Listen("unix", filepath.Join(b.TempDir(), "s"))
	must(b, err)
	there := startPartner(b, tripPool(b, 0), "socket", size, listener.Addr().String())
	conn, err := listener.Accept()
	must(b, errors.Join(err, listener.Close()))
	here, err := newSocket(conn, size)
	must(b, err)
	b.Cleanup(func() { must(b, here.file.Close()) })
	return here, there
}

// BenchmarkExchange is a round trip between two processes that wait by Receive, or in read.
// With idle=10ms both sleep first, and the figure is the median.
func BenchmarkExchange(b *testing.B) {
	for _, c := range []struct {
		size, batch int
		idle        time.Duration
	}{{64, 2000, 0}, {1 << 20, 200, 0}, {64, 32, 10 * time.Millisecond}} {
		for _, by := range []string{"socket", "queue"} {
			b.Run(fmt.Sprintf("size=%d/idle=%v/by=%s", c.size, c.idle, by), func(b *testing.B) {
				needProcessors(b, 2)
				var here talker
				var there partner
				if by == "socket" {
					here, there = startSocket(b, c.size)
				} else {
					here, there = startQueues(b, tripPool(b, c.size), "receive", c.size, 1)
				}
				if c.idle == 0 {
					timeTrips(b, here, there, c.size, c.batch)
				} else {
					timeIdleTrips(b, here, there, c.size, scaledDown(c.batch), c.idle)
				}
			})
		}
	}
}

func timeIdleTrips(b *testing.B, here talker, there partner, size, batch int, idle time.Duration) {
	var times []time.Duration
	for b.Loop() {
		must(b, there.begin(batch))
		for range batch {
			time.Sleep(idle)
			began := time.Now()
			must(b, here.send(size))
			must(b, here.receive())
			times = append(times, time.Since(began))
		}
		must(b, there.wait())
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2]), "ns/op")
}

// BenchmarkStream sends blocks of 64 B one way, as fast as they are taken: to another process by
// a queue, or to another goroutine by a channel of the queue's depth, with a sync.Pool.
func BenchmarkStream(b *testing.B) {
	const size, depth = 64, 256
	b.Run("by=channel", func(b *testing.B) {
		pool, blocks := new(syncPool), make(chan []byte, depth)
		timeLoop(b, 2, 1000, func(side, n int) (err error) {
			for ; n > 0; n-- {
				if side == 0 {
					mem := pool.get(size)
					touch(mem)
					blocks <- mem
					continue
				}
				mem := <-blocks
				if failure := checkEnds(mem); failure != nil {
					err = failure
				}
				pool.put(mem)
			}
			return err
		})
	})
	for _, c := range []struct {
		name        string
		idle, depth int
	}{{"queue", 0, depth}, {"idle64", 64, depth}, {"depth10x", 0, 10 * depth}} {
		b.Run("by="+c.name, func(b *testing.B) {
			needProcessors(b, 2)
			pool := tripPool(b, size)
			for i := range c.idle + 1 {
				s, err := queue.OpenSender(pool, "there", queue.Options{Depth: c.depth})
				if must(b, err); i == c.idle { // which has only created the queue
					must(b, s.Close())
				}
			}
			here, there := startQueues(b, pool, "drain", size, 1)
			timeLoop(b, 1, 10_000, func(_, n int) error {
				err := there.begin(n)
				for ; n > 0 && err == nil; n-- {
					err = here.send(size)
				}
				return errors.Join(err, there.wait())
			})
		})
	}
}
