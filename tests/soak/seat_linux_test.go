package soak

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/testenv"
)

// A seat has one of the mixed scenario's peers after another.
type seat struct {
	language string
	command  []string
	env      []string
	life     int // the most acts before a kill, as a rule; more for a peer that is slow to start

	cmd    *exec.Cmd // nil between peers
	stderr bytes.Buffer
	ended  chan struct{}
	kills  int
	killed atomic.Bool
}

// newSeats builds the peers. Those that need the C library are left to "make check".
func newSeats(t *testing.T) (seats []*seat) {
	dir := t.TempDir()
	testenv.Must(t, testenv.Install(dir+"/go-peer", "tests/soak/testdata/peer"))
	for _, threads := range "11124" { // with one, a peer costs least
		seats = append(seats, &seat{language: "Go", command: []string{dir + "/go-peer"}, env: []string{"GOMAXPROCS=" + string(threads)}, life: 100})
	}
	if testing.Short() {
		return seats
	}
	library, checkout := testenv.Library(t), testenv.Checkout(t)
	gcc := exec.Command(testenv.Program(t, "gcc", "gcc"), "-O1", "-Wall", "-Wextra", "-Werror", "-I", checkout+"/cmd/libmcapool",
		"-o", dir+"/c-peer", "testdata/peer.c", library, "-Wl,-rpath,"+filepath.Dir(library))
	if out, err := gcc.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", gcc, err, out)
	}
	testenv.Must(t, os.CopyFS(dir+"/mcapool", os.DirFS(checkout+"/python/mcapool"))) // where it may keep its bytecode
	return append(seats, &seat{language: "C", command: []string{dir + "/c-peer"}, life: 200}, &seat{
		language: "Python", command: []string{testenv.Program(t, "python3", "python3"), "-S", "testdata/peer.py"}, life: 600,
		env: []string{"MCAPOOL_LIBRARY=" + library, "PYTHONPATH=" + dir, "PYTHONDONTWRITEBYTECODE="},
	})
}

func (m *mix) start(i int, seed uint64) {
	s := m.seats[i]
	cmd := exec.Command(s.command[0], slices.Concat(s.command[1:], []string{m.options.Dir, fmt.Sprint(i), fmt.Sprint(seed)})...)
	cmd.Env, cmd.ExtraFiles, cmd.Stderr = append(os.Environ(), s.env...), []*os.File{m.boardFile}, &s.stderr
	// In the test's group, a stopped peer would bring SIGHUP on it if its shell ended.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	ok(cmd.Start())
	s.cmd, s.ended = cmd, make(chan struct{})
	go func() {
		_ = cmd.Wait() // ProcessState has the outcome
		close(s.ended)
	}()
}

func (s *seat) hasEnded() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}

func (s *seat) signal(signal syscall.Signal) { _ = s.cmd.Process.Signal(signal) } // reap reports a peer that has ended

// reap ends the peer if need be, and fails unless it was silent and has ended as it should.
func (s *seat) reap(want string) {
	s.signal(syscall.SIGKILL)
	<-s.ended
	state := s.cmd.ProcessState
	if s.cmd = nil; state.String() != want || s.stderr.Len() > 0 {
		failf("the %s peer failed or hung (%v):\n%.20000s", s.language, state, &s.stderr)
	}
}

func (m *mix) kill(i int) {
	s := m.seats[i]
	s.reap("signal: killed")
	m.witness.CheckOwnName(i)
	s.kills++
	if m.kills.Add(1)%m.killsPerUnit == 0 {
		size := m.board.Size.Load()
		m.board.Size.CompareAndSwap(size, min(size+format.UnitSize, lastSize))
	}
}

// harass is the life of one peer. One that is alive at the storm's end stays so.
func (m *mix) harass(i int, rng *rand.Rand, over *atomic.Bool) {
	s := m.seats[i]
	awaitActs := func(of, acts int) {
		count := &m.board.Seat[of].Acts
		goal := count.Load() + uint64(acts)
		hung := of == i
		defer func() {
			if hung { // this shows where
				s.signal(syscall.SIGQUIT)
				time.Sleep(time.Second)
			}
		}()
		m.await(fmt.Sprint("the acts of seat ", of), func() bool { return count.Load() >= goal || over.Load() || s.hasEnded() })
		hung = false
	}
	m.start(i, rng.Uint64())
	switch n := rng.IntN(200); {
	case n < 20 && s.language != "Python":
		time.Sleep(time.Duration(rng.IntN(5000)) * time.Microsecond) // it is joining about now
	case n == 20:
		awaitActs(i, 20*s.life)
	default:
		awaitActs(i, 1+rng.IntN(s.life))
	}
	doomed := false
	for rng.IntN(8) == 0 && !over.Load() {
		m.stops.Add(1)
		s.signal(syscall.SIGSTOP)
		awaitActs(witnessSeat, upTo(rng, 200)) // a stopped peer must not hold it up
		if doomed = rng.IntN(2) == 0; doomed {
			break
		}
		s.signal(syscall.SIGCONT)
		awaitActs(i, 1+rng.IntN(s.life))
	}
	if doomed || !over.Load() {
		m.kill(i)
		s.killed.Store(true)
	}
}
