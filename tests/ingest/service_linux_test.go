package ingest

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool/queue"
)

// patience ends a run that has stalled. One that works never waits for it.
const patience = 20 * time.Second

// The places of the service's processes.
const (
	server = iota
	parser1
	parser2
	writer
)

var (
	roles    = [...]string{"server", "parser", "parser", "writer"}
	everyone = []int{server, parser1, parser2, writer}
)

// A service is the stages and their clients. It is no peer of their pool, so nothing keeps
// the segment when all of them are dead.
type service struct {
	*testing.T
	*clients
	segments string
	running  [len(roles)]*exec.Cmd
	kills    int
	output   *os.File
	written  map[uint64]int // how many times
}

func startService(t *testing.T) *service {
	t.Chdir(t.TempDir())
	output, err := os.Create(outputFile)
	testenv.Must(t, err)
	s := &service{T: t, segments: t.TempDir(), output: output, written: map[uint64]int{}}
	s.clients = startClients(t)
	t.Cleanup(func() {
		s.kill(everyone...)
		testenv.Must(t, output.Close())
	})
	s.start(everyone...)
	return s
}

// start starts those that are down.
func (s *service) start(places ...int) {
	for _, i := range places {
		if s.running[i] == nil {
			cmd := testenv.Child(s, roles[i], s.segments)
			cmd.Stderr = os.Stderr
			testenv.Must(s, cmd.Start())
			s.running[i] = cmd
		}
	}
}

// kill sends SIGKILL to those that are up, and only then waits for them.
func (s *service) kill(places ...int) {
	places = slices.DeleteFunc(slices.Clone(places), func(i int) bool { return s.running[i] == nil })
	for _, i := range places {
		_ = s.running[i].Process.Kill() // Wait tells if it had ended.
	}
	for _, i := range places {
		if err := s.running[i].Wait(); s.running[i].ProcessState.Exited() {
			s.Errorf("the %s ended before it was killed: %v", roles[i], err)
		}
		s.running[i] = nil
		s.kills++
	}
}

func (s *service) await(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) || s.Failed() {
			pool, err := openPool(s.segments)
			testenv.Must(s, err)
			queues, err := queue.List(pool)
			s.Fatalf("gave up waiting for %s, with %d accepted bodies unwritten and these queues (error: %v):\n%+v",
				what, len(s.unwritten(s.acceptedSoFar())), errors.Join(err, pool.Finalize()), queues)
		}
	}
}

// awaitRefusal returns once the backlog has reached the server's clients.
func (s *service) awaitRefusal() {
	s.Helper()
	before := s.refused.Load()
	s.await("the server to refuse a body", func() bool { return s.refused.Load() > before })
}

// resume starts all that are down, and returns once new bodies and all earlier ones are written.
func (s *service) resume() {
	s.Helper()
	s.start(everyone...)
	before := len(s.acceptedSoFar())
	s.await("new bodies to be accepted", func() bool { return len(s.acceptedSoFar()) >= before+20 })
	s.awaitWritten()
}

func (s *service) awaitWritten() {
	s.Helper()
	accepted := s.acceptedSoFar()
	s.await("the accepted bodies to be written", func() bool { return len(s.unwritten(accepted)) == 0 })
}

// unwritten checks the new records, and returns the ids that have none.
func (s *service) unwritten(ids []uint64) []uint64 {
	for {
		var r record
		err := binary.Read(s.output, binary.BigEndian, &r)
		if errors.Is(err, io.EOF) {
			return slices.DeleteFunc(slices.Clone(ids), func(id uint64) bool { return s.written[id] > 0 })
		}
		testenv.Must(s, err)
		if want := s.want(r.ID); r != want {
			s.Fatalf("the writer stored %+v, want %+v", r, want)
		}
		s.written[r.ID]++
	}
}
