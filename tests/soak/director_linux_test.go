package soak

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

type director struct {
	owner          *testing.T // outlasts the scenarios, as the survivor does
	tmpfs, plugins string
	boardFile      *os.File
	board          *board
	survivor       *process

	odds   atomic.Pointer[odds]
	failed [len(calls)]atomic.Int64
}

func newDirector(t *testing.T, root string) *director {
	d := &director{owner: t, tmpfs: filepath.Join(root, "tmpfs"), plugins: filepath.Join(root, "plugins")}
	var memlock unix.Rlimit
	if testenv.Must(t, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &memlock)); memlock.Cur < 8*mib {
		testenv.Missing(t, "a memlock limit of 8 MiB: raise it with ulimit -l")
	}
	testenv.Must(t, errors.Join(os.Mkdir(d.tmpfs, 0o700), os.Mkdir(d.plugins, 0o700)))
	testenv.Must(t, unix.Mount("soak", d.tmpfs, "tmpfs", 0, "size=64m,mode=0700"))
	// The plugins of a killed host become the director's children.
	testenv.Must(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	fd, err := unix.MemfdCreate("board", unix.MFD_CLOEXEC)
	testenv.Must(t, err)
	d.boardFile = os.NewFile(uintptr(fd), "board")
	testenv.Must(t, d.boardFile.Truncate(int64(unsafe.Sizeof(board{}))))
	d.board, err = mapBoard(d.boardFile)
	testenv.Must(t, err)
	t.Cleanup(func() {
		if d.survivor != nil {
			d.survivor.kill(t)
		}
	})
	return d
}

// play runs rounds of a scenario for its share of the time. The first has all its faults.
func (d *director) play(t *testing.T, s scenario, rng *rand.Rand, share time.Duration) {
	if s.plugin() {
		_, err := testenv.BuildPlugin(d.plugins, s.draw(rng)["components"])
		testenv.Must(t, err)
	}
	*d.board = board{}
	var strikes [faultKinds]int
	rounds := 0
	play := func(kinds []faultKind, length time.Duration) {
		r := &round{director: d, t: t, rng: rng, strikes: &strikes, orders: orders{Scenario: s, Faults: kinds, Tmpfs: d.tmpfs, Plugins: d.plugins}}
		r.play(length)
		rounds++
	}
	longest := 3 * time.Second
	if inGuest() {
		longest *= 4 // its processor is emulated
	}
	for end, kinds := time.Now().Add(share), s.Faults; time.Now().Before(end) && !t.Failed(); {
		play(kinds, max(min(time.Duration(rng.Int64N(int64(longest))), time.Until(end)), min(share, time.Second)))
		kinds = slices.DeleteFunc(slices.Clone(s.Faults), func(faultKind) bool { return rng.IntN(2) == 0 })
	}
	// A busy machine gets through few rounds, so what has not bitten is given more.
	for range overtime {
		if kinds := d.unbitten(s); len(kinds) > 0 && share >= longRun && !t.Failed() {
			play(kinds, longest)
		}
	}
	t.Logf("%d rounds, %d pools, %d calls, %d errors", rounds, d.board.pools.Load(), d.board.calls.Load(), d.board.errors.Load())
	for _, kind := range s.Faults {
		t.Logf("%-18s struck %4d times, bit %d", faults[kind].name, strikes[kind], d.board.bites[kind].Load())
	}
	if share >= longRun && !t.Failed() {
		for _, kind := range d.unbitten(s) {
			t.Errorf("the fault %q never bit", faults[kind].name)
		}
	}
}

// unbitten returns the scenario's faults that have yet to show their effect.
func (d *director) unbitten(s scenario) []faultKind {
	return slices.DeleteFunc(slices.Clone(s.Faults), func(kind faultKind) bool {
		for i, c := range calls {
			if kind == failingCalls && c.due == s.Name && d.failed[i].Load() == 0 {
				return false
			}
		}
		return d.board.bites[kind].Load() > 0
	})
}

// A round is a storm and a calm.
type round struct {
	*director
	t       *testing.T
	rng     *rand.Rand
	strikes *[faultKinds]int
	orders  orders
	victims []*process
	unnamed mpool.Mpool // the director's peer of a memfd segment, which the victims inherit
}

func (r *round) play(length time.Duration) {
	defer r.clearUp()
	for _, dir := range [...]string{survivorDir, victimsDir, segmentsDir} {
		testenv.Must(r.t, os.MkdirAll(filepath.Join(r.tmpfs, dir), 0o700))
	}
	if r.orders.Scenario.has("sm.backing=memfd") {
		var err error
		r.unnamed, err = sm.Open(sm.Options{Backing: sm.Memfd, Size: 8 * mib, OnDemand: true, TransitTTL: 50 * time.Millisecond})
		testenv.Must(r.t, err)
	}
	if r.survivor == nil {
		r.survivor = r.start(false)
		r.survivor.tell(r.t, r.seeded())
		r.survivor.await(r.t)
	} else {
		r.survivor.tell(r.t, r.seeded())
	}
	for range r.orders.Scenario.victims() {
		r.victims = append(r.victims, r.startVictim())
	}
	r.storm(length)

	r.endVictims()
	if r.unnamed != nil {
		testenv.Must(r.t, errors.Join(checkHeap(r.unnamed), eventually(hangLimit, func() error { return takeAll(r.unnamed) })))
	}
	r.survivor.tell(r.t, orders{Calm: true})
	r.survivor.await(r.t)
}

func (r *round) storm(length time.Duration) {
	var lifts [faultKinds]func()
	lift := func(kind faultKind) {
		if f := lifts[kind]; f != nil {
			lifts[kind] = nil
			f()
		}
	}
	for kind := range faultKinds {
		defer lift(kind)
	}
	for end := time.Now().Add(length); time.Now().Before(end); {
		time.Sleep(time.Duration(upTo(r.rng, int(length/20/time.Millisecond))) * time.Millisecond)
		r.survivor.check(r.t)
		if len(r.orders.Faults) == 0 {
			continue
		}
		if kind := pick(r.rng, r.orders.Faults...); lifts[kind] != nil {
			lift(kind)
		} else {
			r.strikes[kind]++
			lifts[kind] = faults[kind].strike(r)
		}
	}
}

func (r *round) seeded() orders {
	o := r.orders
	o.Seed = r.rng.Uint64()
	return o
}

func (r *round) startVictim() *process {
	p, o := r.start(true), r.seeded()
	o.Victim = true
	p.tell(r.t, o)
	return p
}

func (r *round) workers() []int {
	pids := []int{r.survivor.pid()}
	for _, v := range r.victims {
		pids = append(pids, v.pid())
	}
	return pids
}

// endVictims also clears away what the manual says that a killed process leaves.
func (r *round) endVictims() {
	for _, v := range r.victims {
		v.kill(r.t)
	}
	r.victims = nil
	err := eventually(hangLimit, func() error {
		for _, pid := range childrenOf(os.Getpid()) {
			if r.survivor != nil && pid == r.survivor.pid() {
				continue
			}
			if reaped, _ := unix.Wait4(pid, nil, unix.WNOHANG, nil); reaped != pid {
				return fmt.Errorf("process %d has outlived its host", pid)
			}
		}
		return nil
	})
	testenv.Must(r.t, errors.Join(err, os.RemoveAll(filepath.Join(r.tmpfs, victimsDir))))
	for _, s := range systemVSegments() {
		if r.survivor == nil || s.creator != r.survivor.pid() {
			_, _ = unix.SysvShmCtl(s.id, unix.IPC_RMID, nil) // most are marked already, and may have gone
		}
	}
}

// clearUp gives the next scenario a fresh start after a failure.
func (r *round) clearUp() {
	if r.unnamed != nil {
		defer func() { testenv.Must(r.t, r.unnamed.Finalize()) }()
	}
	if !r.t.Failed() && !r.t.Skipped() {
		return
	}
	for _, kind := range r.orders.Faults {
		r.t.Logf("the round had the fault %q", faults[kind].name)
	}
	if r.survivor != nil {
		r.survivor.end()
		r.survivor = nil
	}
	r.endVictims()
	testenv.Must(r.t, errors.Join(os.RemoveAll(filepath.Join(r.tmpfs, survivorDir)), os.RemoveAll(filepath.Join(r.tmpfs, segmentsDir))))
}
