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

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/step"
	"github.com/mcapool/mcapool/mpool/sm"
)

type victimOrders struct {
	Scenario string
	Options  sm.Options
	StopAt   int // counted from 1; 0 traces the steps instead
	Gifts    []parcel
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
}

var victimCommand = role("victim", func(orders victimOrders) {
	s := scenarioNamed(orders.Scenario)
	v := &victim{victimOrders: orders}
	if !s.opens {
		v.open()
	}
	s.victim(v)
	v.pause()
	v.free(v.holds...)
	v.finalize()
})

func (v *victim) open() { v.peer = join(v.Options) }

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

// steps runs the operation under test.
func (v *victim) steps(operation func()) {
	v.pause()
	var stacks [][]uintptr
	taken := 0
	step.Hook = func() {
		if taken++; taken == v.StopAt {
			// A signal to the process could go to another thread, while this one ran on.
			_, _, _ = unix.RawSyscall(unix.SYS_TGKILL, uintptr(unix.Getpid()), uintptr(unix.Gettid()), uintptr(unix.SIGSTOP))
		} else if v.StopAt == 0 {
			stack := make([]uintptr, 32)
			stacks = append(stacks, stack[:runtime.Callers(3, stack)])
		}
	}
	operation()
	step.Hook = func() {}
	for _, stack := range stacks {
		v.tell(message{Step: describe(stack)})
	}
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
