package observe

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"sync"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/mpooltest"
	"github.com/mcapool/mcapool/mpool/sm"
)

// watched is an observed pool that fails its test unless each hold begins once and
// then ends once. Its own Unwrap puts a user's wrapper outside the observer.
type watched struct {
	mpool.Mpool
	mu     sync.Mutex
	held   map[mpool.Buffer]bool // false once it has ended
	events []string
}

func (w *watched) Unwrap() mpool.Mpool { return w.Mpool }

// AllocZeroed does not unwrap, so without this the observer's would go untested.
func (w *watched) AllocZeroed(size, align int) (mpool.Buffer, error) {
	return mpool.AllocZeroed(w.Mpool, size, align)
}

func watch(t *testing.T, p mpool.Mpool) *watched {
	w := &watched{held: map[mpool.Buffer]bool{}}
	hook := func(event string, begins bool) func(mpool.Buffer) {
		return func(b mpool.Buffer) {
			w.mu.Lock()
			defer w.mu.Unlock()
			if held, seen := w.held[b]; b == (mpool.Buffer{}) || begins && seen || !begins && !held {
				t.Errorf("%s of %v: seen before: %t, held: %t", event, b, seen, held)
			}
			w.held[b] = begins
			w.events = append(w.events, fmt.Sprint(event, " ", len(b.Bytes())))
		}
	}
	w.Mpool = mpool.Observe(p, mpool.Hooks{Begin: hook("begin", true), End: hook("end", false)})
	t.Cleanup(func() {
		testenv.Must(t, w.Finalize())
		for b, held := range w.held {
			if held {
				t.Errorf("the hold %v never ended", b)
			}
		}
	})
	return w
}

// saw checks the hooks' calls since the last check.
func (w *watched) saw(t *testing.T, want ...string) {
	t.Helper()
	if !slices.Equal(w.events, want) {
		t.Fatalf("the hooks saw %q, want %q", w.events, want)
	}
	w.events = nil
}

func private(t *testing.T, size int, options base.Options) mpool.Mpool {
	t.Helper()
	p, err := anon.Open(anon.Options{Size: size, Pool: options})
	testenv.Must(t, err)
	return p
}

func shared(t *testing.T, options sm.Options) mpool.Mpool {
	t.Helper()
	p, err := sm.Open(options)
	testenv.Must(t, err)
	return p
}

func alloc(t *testing.T, p mpool.Mpool, size int) mpool.Buffer {
	t.Helper()
	b, err := p.Alloc(size, 0)
	testenv.Must(t, err)
	return b
}

// The suite includes racing frees, and calls that race Finalize.
func TestObservedPoolsConformAndEndEachHoldOnce(t *testing.T) {
	for name, options := range map[string]base.Options{"private": {}, "direct": {Allocator: base.Direct}, "debug": {Debug: true}} {
		t.Run(name, func(t *testing.T) {
			mpooltest.Run(t, mpooltest.Config{Open: func(t *testing.T, size int) mpool.Mpool { return watch(t, private(t, size, options)) }})
		})
	}
	t.Run("shared", func(t *testing.T) {
		opened := map[mpool.Mpool]sm.Options{}
		mpooltest.Run(t, mpooltest.Config{
			Open: func(t *testing.T, size int) mpool.Mpool {
				options := sm.Options{Name: "observed", Dir: t.TempDir(), Size: size}
				p := watch(t, shared(t, options))
				opened[p] = options
				return p
			},
			Attach: func(t *testing.T, p mpool.Mpool) mpool.Mpool { return watch(t, shared(t, opened[p])) },
		})
	})
}

func TestNestedObserversSeeEachWayThatAHoldBeginsAndEnds(t *testing.T) {
	inner := watch(t, shared(t, sm.Options{Backing: sm.Memfd, Size: 1 << 20}))
	p := watch(t, mpool.Observe(inner, mpool.Hooks{}))
	step := func(err, kind error, want ...string) {
		t.Helper()
		if !errors.Is(err, kind) {
			t.Fatalf("got error %v, want %v", err, kind)
		}
		inner.saw(t, want...)
		p.saw(t, want...)
	}
	step(p.Free(alloc(t, p, 0)), nil)
	b, err := mpool.AllocContext(t.Context(), p, 10, 0)
	step(err, nil, "begin 10")
	b, err = p.Realloc(b, 20)
	step(err, nil, "end 10", "begin 20")
	_, err = p.Realloc(b, 2<<20)
	step(err, mpool.ErrTooLarge)

	h, err := mpool.Share(p, b)
	step(err, nil)
	view, err := mpool.Import(p, h)
	step(err, nil, "begin 20")
	_, err = mpool.Transfer(p, b)
	step(err, mpool.ErrInvalid)
	step(p.Free(view), nil, "end 20")
	step(p.Free(view), mpool.ErrStale)

	h, err = mpool.Transfer(p, b)
	step(err, nil, "end 20")
	b, err = mpool.Import(p, h)
	step(err, nil, "begin 20")
	_, err = mpool.Import(p, h)
	step(err, mpool.ErrStale)
	b, err = p.Realloc(b, 0)
	step(err, nil, "end 20")
	b, err = p.Realloc(b, 30)
	step(err, nil, "begin 30")

	step(p.Finalize(), mpool.ErrLeak, "end 30")
	step(p.Finalize(), nil)
	step(p.Free(b), mpool.ErrClosed)
}

func TestAFreeThatReportsCorruptionEndsItsHold(t *testing.T) {
	p := watch(t, private(t, 0, base.Options{Debug: true}))
	freed, b := alloc(t, p, 100), alloc(t, p, 200)
	testenv.Must(t, p.Free(freed))
	freed.Bytes()[0] = 1
	// The quarantine checks a block as it leaves, which takes a few thousand frees.
	for range 10_000 {
		p.events = nil
		if err := p.Free(b); err != nil {
			testenv.WantError(t, err, mpool.ErrCorrupt)
			p.saw(t, "end 200")
			return
		}
		b = alloc(t, p, 200)
	}
	t.Fatal("no Free reported the write after free")
}

func TestAHoldFromBeforeObserveIsNotReported(t *testing.T) {
	inner := private(t, 0, base.Options{})
	first, second := alloc(t, inner, 10), alloc(t, inner, 20)
	p := watch(t, inner)
	testenv.Must(t, p.Free(first))
	b, err := p.Realloc(second, 30)
	testenv.Must(t, errors.Join(err, p.Free(b)))
	p.saw(t, "begin 30", "end 30")
}

func TestAHoldThatBeginsDuringFinalizeEndsAfterItsBegin(t *testing.T) {
	var p mpool.Mpool
	var events []string
	p = mpool.Observe(private(t, 0, base.Options{}), mpool.Hooks{
		Begin: func(mpool.Buffer) {
			testenv.WantError(t, p.Finalize(), mpool.ErrLeak)
			events = append(events, "begin")
		},
		End: func(mpool.Buffer) { events = append(events, "end") },
	})
	alloc(t, p, 10)
	if !slices.Equal(events, []string{"begin", "end"}) {
		t.Fatalf("the hooks saw %q", events)
	}
}

// The suite would skip the checks of an ability that an observer hid.
func TestAnObservedPoolHasTheAbilitiesOfItsPool(t *testing.T) {
	p := watch(t, shared(t, sm.Options{Backing: sm.Memfd, Size: 1 << 20}))
	b, mem := alloc(t, p, 10), make([]byte, 10)
	_, statsErr := mpool.StatsOf(p)
	_, locateErr := mpool.Locate(p, b)
	found, lookupErr := mpool.Lookup(p, b.Bytes())
	testenv.Must(t, errors.Join(statsErr, locateErr, lookupErr, mpool.Trim(p), mpool.Cache(p, mem), mpool.Uncache(p, mem),
		sm.Export(p, exec.Command("true")), p.Free(found)))
	p.saw(t, "begin 10", "end 10")

	_, err := mpool.Import(watch(t, private(t, 0, base.Options{})), mpool.Handle{})
	testenv.WantError(t, err, errors.ErrUnsupported)
	_, err = mpool.StatsOf(mpool.Observe(nil, mpool.Hooks{}))
	testenv.WantError(t, err, mpool.ErrInvalid, "nil")
}
