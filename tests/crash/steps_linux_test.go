//go:build mcapool_steps

package crash

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/sm"
)

// A variant is what happens while the victim is stopped, and how that ends.
type variant struct {
	name  string
	rival func(*trial) // nil leaves all as the victim did, for recovery to find
	kill  bool
}

var variants = []variant{
	{"killed with no rival", nil, true},
	{"killed after the rival took all it could", (*trial).grab, true},
	{"continued after the rival took all it could", (*trial).grab, false},
	{"continued after the rival cut the pool anew", (*trial).recut, false},
}

func TestAPeerMayStopOrDieAtEveryStep(t *testing.T) {
	// Trials mostly wait for a child, so more run at once than t.Parallel would allow.
	turns := make(chan struct{}, 6)
	var all sync.WaitGroup
	var steps atomic.Int64
	for _, s := range scenarios() {
		all.Go(func() {
			turns <- struct{}{}
			defer func() { <-turns }()
			t.Run(s.name, func(t *testing.T) { steps.Add(int64(explore(t, s))) })
		})
	}
	all.Wait()
	t.Logf("%d steps", steps.Load())
}

// explore tries each variant at each of a scenario's steps, and returns their number.
func explore(t *testing.T, s scenario) int {
	base := trial{scenario: s, test: t, root: segmentDir(t)}
	if s.casualty != "" {
		seen := 0
		for i, step := range trace(trial{scenario: scenarioNamed(s.casualty), test: t, root: base.root}) {
			if within(s.diesIn)(step) && (s.diesAt == 0 || seen < s.diesAt) {
				base.casualtyStep = i + 1
				seen++
			}
		}
		if base.casualtyStep == 0 {
			t.Fatalf("no step of %s lies in %s", s.casualty, s.diesIn)
		}
	}
	steps := trace(base)
	first := max(slices.IndexFunc(steps, within(s.from)), 0)
	tried := 0
	if s.variants == nil {
		s.variants = variants
	}
	for i := first; i < len(steps); i++ {
		if s.slow && !slices.ContainsFunc(s.through, func(function string) bool { return within(function)(steps[i]) }) {
			continue
		}
		if s.only != "" && !within(s.only)(steps[i]) || repeats(steps, i) {
			continue
		}
		tried++
		for _, v := range s.variants {
			tr := base
			tr.variant, tr.stopAt = v, i+1
			if err := tr.run(); err != nil {
				t.Fatalf("step %d of %d (%s), %s: %v", i+1, len(steps), steps[i], v.name, err)
			}
		}
	}
	t.Logf("%d steps", tried)
	return tried
}

// repeats reports whether a step is deep in a loop over the hundreds of blocks of a small
// class. A few of those stand for the rest.
func repeats(steps []string, i int) bool {
	const margin, sample = 16, 251
	return i >= margin && i+margin < len(steps) && i%sample != 0 &&
		!slices.ContainsFunc(steps[i-margin:i+margin], func(step string) bool { return step != steps[i] })
}

// trace runs a scenario undisturbed, and checks that it goes the way it is meant to.
func trace(tr trial) []string {
	if err := tr.run(); err != nil || tr.refused {
		tr.test.Fatalf("undisturbed: refused: %v, error: %v", tr.refused, err)
	}
	for _, function := range tr.through {
		if !slices.ContainsFunc(tr.steps, within(function)) {
			tr.test.Fatalf("no step lies in %s: %q", function, tr.steps)
		}
	}
	return tr.steps
}

// trial is one run of a scenario, from an empty directory to an empty directory.
// Its peer is the rival.
type trial struct {
	scenario
	*peer
	variant              variant
	test                 *testing.T
	root                 string
	stopAt, casualtyStep int

	options  sm.Options
	gifts    []parcel
	epilogue []func() // runs once the victim has gone
	segment  *os.File // the metadata of a memfd

	// Only if the scenario has queues.
	clerk   *clerk
	ledger  *os.File
	sleeper <-chan error

	// Only if it has names.
	keeper  *keeper
	history *os.File

	// What the victim has said.
	offers, debts []parcel
	steps         []string
	refused       bool
}

func (t *trial) run() error {
	var mu sync.Mutex // a trial that hangs still owns its fields
	var children []*process
	defer func() {
		mu.Lock()
		defer mu.Unlock()
		for _, child := range children {
			child.discard()
		}
	}()
	return attempt(func() {
		t.play(func(scenario string, stopAt int) *process {
			options := t.options
			options.TransitTTL = t.ttl
			life := int32(victimLife)
			if scenario == t.casualty {
				life = casualtyLife
			}
			cmd := victimCommand(victimOrders{scenario, options, stopAt, t.gifts, life})
			cmd.Env = append(cmd.Env, "GOMAXPROCS=1")
			if t.ledger != nil || t.history != nil {
				cmd.ExtraFiles = []*os.File{t.ledger, t.history}
			}
			if t.memfd {
				t.export(cmd)
			}
			mu.Lock()
			defer mu.Unlock()
			children = append(children, start(cmd))
			return children[len(children)-1]
		})
	})
}

func (t *trial) play(launch func(scenario string, stopAt int) *process) {
	t.options = sm.Options{Name: segmentName, Dir: t.root, Size: cmp.Or(t.poolSize, poolSize), Persist: t.persist, OnDemand: !t.committed}
	if t.memfd {
		t.options.Backing = sm.Memfd
	}
	if !t.alone {
		options := t.options
		if t.pins {
			options.Pool.Registrar = base.Mlock()
		}
		t.peer = join(options)
	}
	if t.queues != nil {
		t.beginQueues()
	}
	if t.names {
		t.beginNames()
	}
	if t.before != nil {
		t.before(t)
	}
	var casualty *process
	if t.casualty != "" {
		casualty = launch(t.casualty, t.casualtyStep)
		t.listen(casualty)
		runToStop(casualty)
	}
	victim := launch(t.name, t.stopAt)
	t.listen(victim)
	if casualty != nil {
		t.kill(casualty, casualtyLife)
	}
	if t.fullHouse {
		t.lockSpareSlots()
	}

	var joining <-chan error
	if t.stopAt == 0 {
		proceed(victim)
	} else {
		runToStop(victim)
		t.inspect()
		if t.variant.rival != nil {
			joining = t.compete()
		}
	}
	if t.variant.kill {
		t.kill(victim, victimLife)
	} else {
		victim.signal(syscall.SIGCONT)
		t.listen(victim)
	}
	if joining != nil {
		ok(<-joining)
	}
	t.inspect()
	if t.deserts && t.stopAt > 0 && !t.variant.kill {
		checkEmpty(t.root)
	}
	if t.peer == nil {
		t.peer = join(t.options)
	}
	t.collect()
	if !t.variant.kill {
		proceed(victim)
		victim.finish()
	}
	t.conclude()
}

func (t *trial) kill(child *process, life int32) {
	if t.clerk != nil {
		t.clerk.ledger.doom(life)
	}
	child.kill()
	if t.keeper != nil {
		t.keeper.history.noteDeath(life)
	}
}

func proceed(child *process) { must(child.stdin.Write([]byte{0})) }

// listen takes in what a child says until it pauses.
func (t *trial) listen(child *process) {
	for child.stdout.Scan() {
		var m message
		ok(json.Unmarshal(child.stdout.Bytes(), &m))
		switch {
		case m.Paused:
			return
		case m.Offer != nil:
			t.offers = append(t.offers, *m.Offer)
		case m.Debt != nil:
			t.debts = append(t.debts, *m.Debt)
		case m.Refused:
			t.refused = true
		default:
			t.steps = append(t.steps, m.Step)
		}
	}
	child.blame()
}

func runToStop(child *process) {
	proceed(child)
	if !child.stopped() {
		child.blame()
	}
}

// inspect runs the checker, on files that a lone victim may not have made yet.
func (t *trial) inspect() {
	if t.memfd {
		t.inspectMemfd()
		return
	}
	report, err := shmfile.Inspect(t.root, segmentName, true)
	if (t.alone || t.deserts) && errors.Is(err, fs.ErrNotExist) {
		return
	}
	if sound(report, err).Ready && !t.waits {
		checkBacked(report)
	}
}

// compete runs the rival. If it has yet to join and the victim has the files to
// itself, it can only wait, and the result says when it got in.
func (t *trial) compete() (joining <-chan error) {
	if t.peer == nil {
		if t.filesAreTaken() {
			joining = begin(func() { t.peer = join(t.options) })
			time.Sleep(2 * time.Millisecond)
			return joining
		}
		t.peer = join(t.options)
	}
	for _, offer := range t.offers {
		t.receive(offer)
	}
	if t.during != nil {
		t.during(t)
	}
	if !t.duel {
		t.variant.rival(t)
	}
	t.inspect()
	return nil
}

// grab keeps every block that it can get, starting in the victim's class.
func (t *trial) grab() {
	ok(mpool.Trim(t.pool))
	if got := len(t.fill(cmp.Or(t.size, small))) + len(t.fill(small)); got == 0 && !t.crowded {
		failf("a stopped peer kept the rival from all of the pool")
	}
}

// recut frees all that the rival has, and takes the memory through another class
// and back, so that what the victim last read is out of date but looks alike.
func (t *trial) recut() {
	t.free(t.holds...)
	t.free(t.fill(unit / 8)...)
	ok(mpool.Trim(t.pool))
	for i, h := range t.fill(cmp.Or(t.size, small)) {
		if i%2 == 0 {
			t.free(h)
		} else if i%4 == 1 {
			t.share(h)
		}
	}
}

// collect imports what the victim has sent.
func (t *trial) collect() {
	for _, debt := range t.debts {
		if t.receive(debt) == nil {
			failf("a block that was transferred to the rival is gone, or in another segment")
		}
	}
	for _, sent := range slices.Concat(t.offers, t.gifts) {
		t.receive(sent)
	}
	t.verify()
}

func (t *trial) conclude() {
	if t.variant.rival != nil && !t.duel {
		t.fill(small) // what the victim left must not overlap what the rival kept
		t.inspect()
	}
	for _, f := range t.epilogue {
		f()
	}
	if t.queues != nil {
		t.endQueues()
	}
	if t.names {
		t.endNames()
	}
	if t.memfd {
		t.auditMemfd()
	} else {
		t.audit(t.options, t.ttl)
	}
	t.finalize()
	if t.persist {
		check(t.root) // it is stricter with nobody attached
		ok(shmfile.Remove(t.root, segmentName, true, false))
	}
	checkEmpty(t.root)
}

// The bytes of the metadata file that peers lock, as the format has them.
const presenceByte, firstSlotByte = 0, 64

func (t *trial) filesAreTaken() bool {
	report, err := shmfile.Inspect(t.root, segmentName, false)
	if !granted(err, fs.ErrNotExist) {
		return false
	}
	file := must(os.Open(metaPath(report)))
	defer func() { ok(file.Close()) }()
	lock := unix.Flock_t{Type: unix.F_RDLCK, Start: presenceByte, Len: 1}
	ok(unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &lock))
	return lock.Type != unix.F_UNLCK
}

// lockSpareSlots stands in for hundreds of peers: it leaves a newcomer no slot
// but a dead peer's.
func (t *trial) lockSpareSlots() {
	report := check(t.root)
	file := must(os.OpenFile(metaPath(report), os.O_RDWR, 0))
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: int64(firstSlotByte + len(report.Peers))}
	ok(unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &lock))
	t.epilogue = append(t.epilogue, func() {
		lock.Type = unix.F_UNLCK // another trial's child may have the file open until it calls exec
		ok(errors.Join(unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &lock), file.Close()))
	})
}
