package soak

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/rdma"
)

const (
	lanes = 2
	users = 3

	filterArgument = "filtered"

	// The directories of the tmpfs.
	survivorDir = "survivor"
	victimsDir  = "victims"
	segmentsDir = "segments"
)

func homeOf(victim bool) string {
	if victim {
		return victimsDir
	}
	return survivorDir
}

// orders start a storm, or with Calm end it.
type orders struct {
	Scenario       scenario
	Faults         []faultKind
	Seed           uint64
	Tmpfs, Plugins string
	Victim, Calm   bool
}

// An answer comes once the worker is ready for faults, and after each inventory.
type answer struct {
	Listener int
	Problem  string
}

// worker is one round, as a worker sees it.
type worker struct {
	orders
	board *board
	calm  atomic.Bool
}

func work() {
	b, err := mapBoard(os.NewFile(3, "board"))
	ok(err)
	// libibverbs and its providers stay loaded, so they belong to the start.
	if inGuest() {
		pool, err := rdma.Open(rdma.Options{})
		ok(err)
		ok(pool.Finalize())
	}
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var hello answer
	if slices.Contains(os.Args, filterArgument) {
		if hello.Listener, err = submit(); err != nil {
			hello.Problem = err.Error()
		}
	}
	ok(out.Encode(hello))
	var start inventory
	for {
		w := &worker{board: b}
		ok(in.Decode(&w.orders))
		dirs := []string{filepath.Join(w.Tmpfs, survivorDir), filepath.Join(w.Tmpfs, segmentsDir)}
		if start == nil && !w.Victim {
			start = takeInventory(dirs...)
			ok(out.Encode(answer{}))
		}
		var running sync.WaitGroup
		for lane := range lanes {
			running.Go(func() { w.runLane(lane, rand.New(rand.NewPCG(w.Seed, uint64(lane)))) })
		}
		ok(in.Decode(new(orders)))
		w.calm.Store(true)
		running.Wait()
		// Goroutines and processes take a moment to end.
		ok(eventually(hangLimit/2, func() error { return takeInventory(dirs...).beyond(start) }))
		ok(out.Encode(answer{}))
	}
}

func ok(err error) {
	if err != nil {
		panic(err)
	}
}

func failf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

func (w *worker) runLane(lane int, rng *rand.Rand) {
	if w.Scenario.raw() {
		w.useSegments(lane, rng)
	} else {
		w.usePools(lane, rng)
	}
}

func (w *worker) home() string { return filepath.Join(w.Tmpfs, homeOf(w.Victim)) }

// step counts a call, and fails with all stacks if it hangs.
func (w *worker) step(f func()) {
	watchdog := time.AfterFunc(hangLimit, func() {
		debug.SetTraceback("all")
		failf("a call has hung for %v", hangLimit)
	})
	defer watchdog.Stop()
	f()
	if w.board.calls.Add(1); !w.Victim {
		w.board.survivorCalls.Add(1)
	}
}

func (w *worker) under(kinds ...faultKind) bool {
	return slices.ContainsFunc(kinds, func(k faultKind) bool { return slices.Contains(w.Faults, k) })
}

// granted reports whether a call succeeded. If not, its error must be one of the
// kinds given.
func (w *worker) granted(call string, err error, kinds ...error) bool {
	if err == nil {
		return true
	}
	if !slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) }) {
		failf("%s: %v\nwant success or one of %q", call, err, kinds)
	}
	w.board.errors.Add(1)
	w.witness(err.Error())
	return false
}

// shortage returns the kinds of error of a call that needs something from the system.
func (w *worker) shortage(more ...error) []error {
	return slices.Concat(more, w.failure(), []error{mpool.ErrNoMemory})
}

// failure returns those of a call that needs nothing, but makes system calls.
func (w *worker) failure(more ...error) []error {
	// On a busy machine a plugin misses its deadline, and a peer its turn, unaided.
	if w.Scenario.plugin() || w.under(failingCalls, fewDescriptors, stoppedPeer, noHugePages) {
		more = append(more, mpool.ErrUnavailable)
	}
	if w.under(failingCalls) {
		more = append(more, mpool.ErrNoMemory)
	}
	return more
}

var signs = func() (compiled [faultKinds]*regexp.Regexp) {
	for kind, f := range faults {
		if f.signs != "" {
			compiled[kind] = regexp.MustCompile(f.signs)
		}
	}
	return compiled
}()

// witness counts the bites that text is a sign of.
func (w *worker) witness(text string) {
	text = strings.ReplaceAll(text, unix.ENFILE.Error(), "ENFILE") // it begins as EMFILE does
	for _, kind := range w.Faults {
		if sign := signs[kind]; sign != nil && sign.MatchString(text) {
			w.board.bites[kind].Add(1)
		}
	}
}

// Write takes the plugins' log.
func (w *worker) Write(record []byte) (int, error) {
	if text := string(record); strings.Contains(text, "panic:") || strings.Contains(text, "fatal error:") {
		failf("a plugin crashed: %s", text)
	}
	w.witness(string(record))
	return len(record), nil
}
