//go:build mcapool_steps

package crash

import (
	"encoding/json"
	"io"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/step"
	"github.com/mcapool/mcapool/mpool/sm"
)

type victimOrders struct {
	Scenario string
	Options  sm.Options
	StopAt   int // counted from 1; 0 traces the steps instead
	Gifts    []parcel
	Life     int32 // its number in the ledger and the history
}

// message is a line from the victim to its parent.
type message struct {
	Offer   *parcel // the rival may try to import it
	Debt    *parcel // the rival must be able to import it, whatever happens next
	Step    string  // the calls that led to a step, innermost first
	Refused bool
	Paused  bool // the victim now waits for its parent
}

// victim is the peer that gets stopped, in its own process.
type victim struct {
	*peer
	victimOrders
	clerk  *clerk
	keeper *keeper
}

var victimCommand = role("victim", func(orders victimOrders) {
	s := scenarioNamed(orders.Scenario)
	v := &victim{victimOrders: orders}
	if !s.opens {
		v.open()
	}
	if s.queues != nil {
		v.clerk = newClerk(v.peer, mapLog[ledger](victimLedgerFD), v.Life, s.queues)
	}
	if s.names {
		v.keeper = newKeeper(v.peer, mapLog[history](victimHistoryFD), v.Life)
	}
	s.victim(v)
	v.pause()
	if v.clerk != nil {
		v.clerk.closeAll()
	}
	v.free(v.holds...)
	v.finalize()
})

const victimLedgerFD, victimHistoryFD = 3, 4

func (v *victim) open() {
	if v.Options.Backing == sm.Memfd {
		v.peer = &peer{pool: must(sm.Inherit())}
	} else {
		v.peer = join(v.Options)
	}
}

func (v *victim) tell(m message) { ok(json.NewEncoder(os.Stdout).Encode(m)) }

func (v *victim) offer(p parcel) { v.tell(message{Offer: &p}) }

// owe transfers a new block to the rival.
func (v *victim) owe(size int) {
	if h := v.alloc(size); h != nil {
		p, _ := v.transfer(h)
		v.tell(message{Debt: &p})
	}
}

func (v *victim) pause() {
	v.tell(message{Paused: true})
	must(io.ReadFull(os.Stdin, make([]byte, 1)))
}

// expect notes whether a call succeeded. Only a rival can make one fail.
func (v *victim) expect(succeeded bool) {
	if !succeeded {
		v.tell(message{Refused: true})
	}
}

const maxSteps = 1 << 16

// steps runs the operation under test.
func (v *victim) steps(operation func()) {
	v.pause()
	// Several goroutines may take steps, and with their Ps locked they cannot wait for a mutex.
	var stacks [maxSteps]atomic.Pointer[[]uintptr]
	var taken atomic.Int64
	step.Hook = func() {
		if n := int(taken.Add(1)); n == v.StopAt {
			stopHere()
		} else if v.StopAt == 0 {
			stack := make([]uintptr, 32)
			stack = stack[:runtime.Callers(3, stack)]
			stacks[n-1].Store(&stack)
		}
	}
	operation()
	step.Hook = func() {}
	n := int(taken.Swap(int64(v.StopAt)))
	if n < v.StopAt && scenarioNamed(v.Scenario).waits { // a dispatcher's steps vary with timing
		stopHere()
	}
	for i := range n {
		if stack := stacks[i].Load(); stack != nil {
			v.tell(message{Step: describe(*stack)})
		}
	}
}

// stopHere signals its own thread. A signal to the process could go to another, while this one ran on.
func stopHere() {
	_, _, _ = unix.RawSyscall(unix.SYS_TGKILL, uintptr(unix.Getpid()), uintptr(unix.Gettid()), uintptr(unix.SIGSTOP))
}

func describe(stack []uintptr) string {
	var names []string
	for frames, more := runtime.CallersFrames(stack), true; more; {
		var frame runtime.Frame
		if frame, more = frames.Next(); !strings.HasSuffix(frame.File, "_test.go") && strings.Contains(frame.Function, "mcapool") {
			names = append(names, strings.TrimPrefix(path.Ext(frame.Function), "."))
		}
	}
	return strings.Join(names, " < ")
}

// within returns a test for whether a step lies in a call of the function.
func within(function string) func(step string) bool {
	return func(step string) bool { return slices.Contains(strings.Split(step, " < "), function) }
}
