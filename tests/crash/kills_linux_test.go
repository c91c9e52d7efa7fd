package crash

import (
	"flag"
	"math/rand/v2"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool/sm"
)

var (
	kills = flag.Int("kills", 0, "how many workers to kill at random (default 200, or 50 in make test)")
	seed  = flag.Uint64("seed", 1, "seeds the random choices, though not the timing")
)

const (
	killsPerAudit = 100
	workerTTL     = 50 * time.Millisecond // a worker may die between Transfer and posting the handle
)

func TestWorkersMayBeKilledAtRandom(t *testing.T) {
	c := newCrew(t)
	c.command = func(i int) *exec.Cmd { return workerCommand(workerOrders{c.options, i, c.random.Uint64()}) }
	checks := c.killAtRandom(t, func() {})
	imports, transfers := c.counts.imports.Load(), c.counts.transfers.Load()
	t.Logf("%d kills, %d stops, %d checks, %d imports of shared blocks, %d of transfers, %d refusals",
		*kills, c.stops, checks, imports, transfers, c.counts.refusals.Load())
	if imports == 0 || transfers == 0 {
		t.Error("the workers exchanged too little to show anything")
	}
}

// killAtRandom returns how often the checker ran meanwhile. Now and then it kills all the
// workers, calls drain, and audits the pool.
func (c *crew) killAtRandom(t *testing.T, drain func()) int64 {
	t.Helper()
	switch {
	case *kills > 0:
	case testenv.Quick():
		*kills = 50
	default:
		*kills = 200
	}
	var checks atomic.Int64
	var over atomic.Bool
	checker := begin(func() {
		for ; !over.Load(); time.Sleep(time.Millisecond) {
			check(c.options.Dir)
			checks.Add(1)
		}
	})
	var err error
	for killed := 0; killed < *kills && err == nil && len(checker) == 0; killed++ {
		err = attempt(func() {
			c.killOne()
			if (killed+1)%c.auditEvery == 0 || killed+1 == *kills {
				c.audit(drain)
			}
		})
		if err != nil {
			t.Errorf("kill %d, with -seed=%d: %v", killed+1, *seed, err)
		}
	}
	over.Store(true)
	if err := <-checker; err != nil {
		t.Errorf("on the busy pool: %v", err)
	}
	if t.Failed() {
		t.FailNow()
	}
	if err := attempt(func() { c.witness.finalize(); checkEmpty(c.options.Dir) }); err != nil {
		t.Error(err)
	}
	return checks.Load()
}

// crew is the workers, and a witness: a peer that outlives them, and keeps
// blocks that they made.
type crew struct {
	options sm.Options
	random  *rand.Rand
	witness *peer
	files   []*os.File
	mail    mailbox
	counts  *board
	stops   int

	command               func(worker int) *exec.Cmd
	beforeKill, afterKill func(worker int)
	auditEvery            int // kills

	mu      sync.Mutex // orders hiring and the cleanup after a hang
	workers [workers]*process
}

func newCrew(t *testing.T) *crew {
	c := &crew{
		options: sm.Options{Name: segmentName, Dir: segmentDir(t), Size: 8 << 20, OnDemand: true, TransitTTL: workerTTL},
		random:  rand.New(rand.NewPCG(*seed, 0)),

		beforeKill: func(int) {},
		afterKill:  func(int) {},
		auditEvery: killsPerAudit,
	}
	c.witness = join(c.options)
	ends := must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0))
	c.mail = mailbox{ends[0], ends[1]}
	memfd := must(unix.MemfdCreate("board", unix.MFD_CLOEXEC))
	ok(unix.Ftruncate(memfd, int64(unsafe.Sizeof(board{}))))
	var mem []byte
	c.counts, mem = mapBoard(memfd)
	for _, fd := range []int{ends[0], ends[1], memfd} {
		c.files = append(c.files, os.NewFile(uintptr(fd), "inherited"))
	}
	t.Cleanup(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, w := range c.workers {
			if w != nil {
				w.discard()
			}
		}
		if !t.Failed() { // or else a hung goroutine may be using them
			ok(unix.Munmap(mem))
			for _, file := range c.files {
				ok(file.Close())
			}
		}
	})
	return c
}

func (c *crew) hire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, w := range c.workers {
		if w == nil {
			cmd := c.command(i)
			cmd.ExtraFiles = c.files
			c.workers[i] = start(cmd)
		}
	}
}

func (c *crew) kill(i int) {
	c.beforeKill(i)
	c.workers[i].kill()
	c.workers[i] = nil
	c.afterKill(i)
}

// await returns when each of a worker's goroutines has finished more calls.
func (c *crew) await(i int, calls int64) {
	var goals [workerHands]int64
	for hand := range goals {
		goals[hand] = c.counts.calls[i][hand].Load() + calls
	}
	deadline := time.Now().Add(hangLimit / 2)
	for hand, goal := range goals {
		for ; c.counts.calls[i][hand].Load() < goal; time.Sleep(100 * time.Microsecond) {
			if time.Now().After(deadline) {
				_ = c.workers[i].cmd.Process.Signal(syscall.SIGQUIT) // if it hangs, and has not failed, this shows where
				c.workers[i].blame()
			}
		}
	}
}

func (c *crew) killOne() {
	c.hire()
	i := c.random.IntN(workers)
	if c.random.IntN(8) == 0 {
		time.Sleep(time.Duration(c.random.IntN(3000)) * time.Microsecond) // a new worker is joining about now
	} else {
		c.await(i, 1+c.random.Int64N(100))
	}
	if c.random.IntN(8) == 0 {
		c.suspend(i)
	}
	if sent, found := c.mail.fetch(); found && sent.Size < unit {
		c.witness.receive(sent)
	}
	c.kill(i)
	c.witness.verify()
	if len(c.witness.holds) > 8 {
		c.witness.free(c.witness.holds[0])
	}
}

// suspend stops a worker, which must hold up no other, and may let it go on.
func (c *crew) suspend(i int) {
	c.stops++
	c.workers[i].signal(syscall.SIGSTOP)
	if !c.workers[i].stopped() {
		c.workers[i].blame()
	}
	for other := range workers {
		if other != i {
			c.await(other, 50)
		}
	}
	if c.random.IntN(2) == 0 {
		c.workers[i].signal(syscall.SIGCONT)
		c.await(i, 50)
	}
}

func (c *crew) audit(drain func()) {
	for i, w := range c.workers {
		if w != nil {
			c.await(i, 1)
			c.kill(i)
		}
	}
	drain()
	c.witness.audit(c.options, workerTTL)
}
