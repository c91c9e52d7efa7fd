package shared

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
)

func TestMain(m *testing.M) {
	if testenv.Role() != "peer" {
		os.Exit(m.Run())
	}
	var s server
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var q request
		if in.Decode(&q) != nil {
			return
		}
		var r reply
		if err := s.do(q, &r); err != nil {
			r.Error = err.Error()
			for i, kind := range kinds {
				if errors.Is(err, kind) {
					r.Kinds = append(r.Kinds, i)
				}
			}
		}
		if out.Encode(r) != nil {
			return
		}
	}
}

type operation int

const (
	opOpen operation = iota // Options; later operations use the newest pool
	opInherit
	opFinalize
	opAlloc // Size, Fill; waits for room
	opShare // of the newest buffer, as are the next three
	opTransfer
	opVerify // Fill
	opFree
	opImport    // Handle
	opHostname  // Text
	opRejoin    // Options, Count
	opDaemonize // Options; joins with descriptors 0, 1 and 2 closed, and logs to them

	opOpenSender   // Text, Queue; later operations use the newest sender and receiver
	opOpenReceiver // Text, Queue
	opSend         // Size, Fill, and Text as the header
	opReceive      // Fill; waits for a message
	opAck          // of the newest message
)

type request struct {
	Op          operation
	Options     sm.Options
	Size, Count int
	Fill        byte
	Handle      mpool.Handle
	Text        string
	Queue       queue.Options
}

type reply struct {
	Error  string
	Kinds  []int // indexes of kinds
	Handle mpool.Handle
	PID    int
	CPU    time.Duration // that the process has used
}

var kinds = []error{mpool.ErrNoMemory, mpool.ErrInvalid, mpool.ErrStale, mpool.ErrCorrupt, mpool.ErrUnavailable, mpool.ErrLeak}

// server is the state of a peer process.
type server struct {
	pool   mpool.Mpool
	pools  []mpool.Mpool // keeps the older ones from the garbage collector
	buffer mpool.Buffer

	sender   *queue.Sender
	receiver *queue.Receiver
	message  queue.Message
}

func (s *server) do(q request, r *reply) (err error) {
	defer func() { r.PID, r.CPU = os.Getpid(), cpuTime() }()
	switch q.Op {
	case opOpen:
		s.pools = append(s.pools, s.pool)
		s.pool, err = sm.Open(q.Options)
	case opInherit:
		s.pool, err = sm.Inherit()
	case opFinalize:
		err = s.pool.Finalize()
	case opAlloc:
		s.buffer, err = mpool.AllocContext(context.Background(), s.pool, q.Size, 0)
		fill(s.buffer, q.Fill)
	case opShare:
		r.Handle, err = mpool.Share(s.pool, s.buffer)
	case opTransfer:
		r.Handle, err = mpool.Transfer(s.pool, s.buffer)
	case opVerify:
		err = verify(s.buffer, q.Fill)
	case opFree:
		err = s.pool.Free(s.buffer)
	case opImport:
		s.buffer, err = mpool.Import(s.pool, q.Handle)
	case opHostname:
		err = syscall.Sethostname([]byte(q.Text))
	case opDaemonize:
		err = withoutStdio(func() (err error) {
			s.pool, err = sm.Open(q.Options)
			if err == nil {
				err = sm.Export(s.pool, exec.Command("true"))
			}
			return err
		})
	case opRejoin:
		for i := 0; i < q.Count && err == nil; i++ {
			err = visit(q.Options)
		}
	case opOpenSender:
		s.sender, err = queue.OpenSender(s.pool, q.Text, q.Queue)
	case opOpenReceiver:
		s.receiver, err = queue.OpenReceiver(s.pool, q.Text, q.Queue)
	case opSend:
		if s.buffer, err = s.sender.Alloc(context.Background(), q.Size); err == nil {
			fill(s.buffer, q.Fill)
			err = s.sender.Send(context.Background(), s.buffer, []byte(q.Text))
		}
	case opReceive:
		if s.message, err = s.receiver.Receive(context.Background()); err == nil {
			err = verify(s.message.Buffer, q.Fill)
		}
	case opAck:
		err = s.message.Ack()
	}
	return err
}

// visit joins a segment, checks that its name still leads there, and leaves.
func visit(options sm.Options) (err error) {
	first, err := sm.Open(options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, first.Finalize()) }()
	sent, err := first.Alloc(100, 0)
	if err != nil {
		return err
	}
	mark := byte(os.Getpid()) | 1
	fill(sent, mark)
	handle, err := mpool.Transfer(first, sent)
	if err != nil {
		return err
	}
	options.AttachOnly = true
	second, err := sm.Open(options)
	if err != nil {
		return err
	}
	got, err := mpool.Import(second, handle)
	return errors.Join(err, verify(got, mark), second.Free(got), second.Finalize())
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // cannot fail with these arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func fill(b mpool.Buffer, with byte) { copy(b.Bytes(), bytes.Repeat([]byte{with}, len(b.Bytes()))) }

func verify(b mpool.Buffer, want byte) error {
	if n := bytes.Count(b.Bytes(), []byte{want}); n == 0 || n != len(b.Bytes()) {
		return fmt.Errorf("%d of the buffer's %d bytes are %#x", n, len(b.Bytes()), want)
	}
	return nil
}
