package soak

import (
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/tests/soak/mixed"
)

var kills = flag.Int64("kills", 0, "how many peers TestMixedPeers kills; 0 to go by -soak")

const (
	// mixedParts is the part of -soak that the mixed scenario has: one in so many.
	mixedParts = 4

	firstSize, lastSize = 1 * mib, 6 * mib
	witnessSeat         = mixed.Seats - 1
)

// A mix is the state of TestMixedPeers.
type mix struct {
	t         *testing.T
	rng       *rand.Rand
	seats     []*seat
	board     *mixed.Board
	boardFile *os.File

	options      sm.Options
	witness      *mixed.Peer // the test's own, which is never stopped
	killsPerUnit int64       // the pace at which the segment is to grow

	kills, stops, checks   atomic.Int64
	rounds, segments, sent int
	failed                 atomic.Bool
}

func TestMixedPeers(t *testing.T) {
	if *seed == 0 {
		*seed = rand.Uint64()
	}
	t.Logf("-seed %d", *seed)
	dir, err := os.MkdirTemp(shmfile.DefaultDir, "mcapool-test-")
	testenv.Must(t, err)
	defer func() { testenv.Must(t, os.RemoveAll(dir)) }()
	m := &mix{t: t, rng: rand.New(rand.NewPCG(*seed, 0)), seats: newSeats(t)}
	m.boardFile = os.NewFile(uintptr(got(unix.MemfdCreate("board", unix.MFD_CLOEXEC))), "board")
	testenv.Must(t, m.boardFile.Truncate(int64(unsafe.Sizeof(mixed.Board{}))))
	var mem []byte
	m.board, mem = mixed.MapBoard(int(m.boardFile.Fd()))
	defer func() { testenv.Must(t, errors.Join(unix.Munmap(mem), m.boardFile.Close())) }()

	goal, perRound, began := *kills, int64(500), time.Now()
	if goal == 0 && *total == 0 {
		goal, perRound = 60, 30
	}
	over := func() bool { // the first round may outrun the goal, and only the second leaves the segment with no peer
		return m.failed.Load() || m.rounds >= 2 && m.kills.Load() >= goal && (goal > 0 || time.Since(began) > *total/mixedParts)
	}
	before := takeInventory(dir)
	for !over() {
		m.try(func() {
			m.create(dir)
			for grown := false; !grown && !over(); grown = m.board.Size.Load() == lastSize {
				m.round(perRound)
			}
			m.remove()
		})
		if !m.failed.Load() {
			testenv.Must(t, eventually(hangLimit, func() error {
				now := takeInventory(dir)
				// Unlike a worker, the test shares those with the machine, and lets libc map an arena for each thread.
				delete(now, "System V segments")
				delete(now, anonymous)
				delete(now, reserved)
				return now.beyond(before)
			}))
		}
	}
	byLanguage := map[string]int{}
	for _, s := range m.seats {
		byLanguage[s.language] += s.kills
	}
	t.Logf("%d kills %v in %v, %d stops, %d messages, %d checks, %d rounds, %d segments",
		m.kills.Load(), byLanguage, time.Since(began).Round(time.Millisecond), m.stops.Load(), m.sent, m.checks.Load(), m.rounds, m.segments)
}

// try turns a panic of f into the test's failure.
func (m *mix) try(f func()) {
	defer func() {
		if cause := recover(); cause != nil {
			m.failed.Store(true)
			m.t.Errorf("after %d kills, with -seed %d: %v", m.kills.Load(), *seed, cause)
		}
	}()
	f()
}

func (m *mix) newRand() *rand.Rand { return rand.New(rand.NewPCG(m.rng.Uint64(), 0)) }

// create makes a segment, which lasts until it has grown to lastSize: for one round, or for dozens.
func (m *mix) create(dir string) {
	m.options = sm.Options{Name: mixed.Segment, Dir: dir, Size: firstSize, MaxSize: lastSize, OnDemand: m.rng.IntN(2) == 0}
	m.killsPerUnit = int64(upTo(m.rng, 128))
	if m.segments++; m.segments == 1 {
		m.killsPerUnit = 1 // so that a short run resizes too
	}
	m.board.Size.Store(firstSize)
	m.witness = mixed.Join(m.options, m.board, witnessSeat, m.newRand())
	m.witness.Drain()
	m.options.Size, m.options.AttachOnly = 0, true
}

// remove shows that the segment goes with its last peer, once nothing keeps it.
func (m *mix) remove() {
	for q := range mixed.Queues {
		ok(queue.Delete(m.witness.Pool, strconv.Itoa(q)))
	}
	m.witness.Leave()
	if left := got(filepath.Glob(m.options.Dir + "/*")); len(left) > 0 {
		failf("the last peer left %v behind", left)
	}
}

func (m *mix) round(kills int64) {
	m.rounds++
	defer time.AfterFunc(10*hangLimit, func() { // nothing gentler ends a call of the witness's
		debug.SetTraceback("all")
		panic("a round hangs")
	}).Stop()
	m.storm(m.kills.Load() + kills)
	// Odd rounds end in good order. The others leave the segment to its queues and names, with no peer.
	if m.rounds%2 == 1 && !m.failed.Load() {
		m.calm()
	}
	for i, s := range m.seats {
		if s.cmd != nil {
			m.try(func() { m.kill(i) })
		}
	}
	if m.failed.Load() {
		_ = m.witness.Pool.Finalize() // it may have anything
		failf("the round failed")
	}
	if m.rounds%2 == 0 {
		m.witness.Leave()
		m.check()
		m.witness = mixed.Join(m.options, m.board, witnessSeat, m.newRand())
	}
	m.audit()
}

// storm kills peers until there have been so many kills. It goes on until each seat has
// had one, and a message from every other.
func (m *mix) storm(kills int64) {
	var running sync.WaitGroup
	var over atomic.Bool
	repeat := func(f func()) {
		running.Go(func() {
			m.try(func() {
				for !over.Load() {
					f()
				}
			})
		})
	}
	for i := range m.seats {
		rng := m.newRand()
		repeat(func() { m.harass(i, rng, &over) })
	}
	repeat(func() {
		for range 10 {
			m.witness.Act()
		}
		time.Sleep(time.Millisecond)
	})
	repeat(func() {
		m.check()
		time.Sleep(50 * time.Millisecond)
	})
	defer running.Wait()
	defer over.Store(true)
	m.try(func() {
		for done := m.kills.Load(); done < kills && !m.failed.Load(); done = m.kills.Load() {
			m.await("the next kill", func() bool { return m.kills.Load() > done })
		}
		m.await("a message between each two seats", func() bool {
			all := uint64(1)<<len(m.seats) - 1
			for i, s := range m.seats {
				if m.board.Seat[i].Heard.Load()&all != all || !s.killed.Load() {
					return false
				}
			}
			return true
		})
	})
}

// await returns once done does, or the test has failed.
func (m *mix) await(what string, done func() bool) {
	for deadline := time.Now().Add(hangLimit); !done() && !m.failed.Load(); time.Sleep(500 * time.Microsecond) {
		if time.Now().After(deadline) {
			failf("waited %v for %s, in %+v", hangLimit, what, m.check())
		}
	}
}

// calm has the peers leave in good order. The witness makes room for them to try their quotas.
func (m *mix) calm() {
	m.board.Calm.Store(1)
	defer m.board.Calm.Store(0)
	m.try(func() {
		m.witness.Rest()
		m.await("the peers to leave", func() bool {
			m.witness.Drain()
			m.witness.DeleteSharedNames()
			m.witness.DeleteOwnName(witnessSeat)
			left := true
			for i, s := range m.seats {
				if s.cmd != nil && s.hasEnded() {
					s.reap("exit status 0")
				}
				if s.cmd == nil {
					m.witness.DeleteOwnName(i)
				}
				left = left && s.cmd == nil
			}
			return left
		})
	})
}

func (m *mix) check() shmfile.Report {
	report := got(shmfile.Inspect(m.options.Dir, mixed.Segment, true))
	if m.checks.Add(1); len(report.Problems) > 0 {
		failf("the checker found %q", report.Problems)
	}
	return report
}

// audit shows that no message and no byte is lost. The witness is the only living peer.
func (m *mix) audit() {
	pool := m.witness.Pool
	got(mpool.StatsOf(pool)) // it recovers the dead
	m.witness.Drain()
	m.witness.Rest()
	m.sent += got(m.board.Settle())
	m.witness.DeleteSharedNames()
	for i := range mixed.Seats {
		m.witness.DeleteOwnName(i)
	}
	queues := got(queue.List(pool))
	for _, q := range queues {
		if len(queues) != len(mixed.Queues) || q.Waiting+q.WaitingBytes+q.Unacknowledged != 0 || q.Senders+q.Receivers != 0 || q.Drops != 0 && !q.Options.DropOldest {
			failf("the queues are left as %+v", queues)
		}
	}
	size := int(m.board.Size.Load())
	ok(sm.Resize(pool, size))
	whole, err := pool.Alloc(size, 0)
	if err != nil {
		failf("memory was lost: %v: %+v", err, m.check())
	}
	ok(pool.Free(whole))
	m.witness.TakeQuota(testenv.Soon(m.t))
	ok(mpool.Trim(pool))
	if r := m.check(); r.Live != (format.Tally{}) || len(r.Peers) != 1 || r.HasNames || r.Size != size {
		failf("an empty pool of %d bytes with one peer is %+v", size, r)
	}
}
