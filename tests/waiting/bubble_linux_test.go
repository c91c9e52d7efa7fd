package waiting

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/sm"
)

func isTimeout(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) && errors.Is(err, mpool.ErrNoMemory)
}

func TestAllocContextTimesOutOnABubblesClock(t *testing.T) {
	eachPoolInABubble(t, mib, func(t *testing.T, a, b mpool.Mpool) {
		hold(t, a, mib)
		wantTimeout(t, b, 100, 24*time.Hour)
	})
}

// A pool of over 8 MiB has a timer that releases its pages.
func TestAPoolFromOutsideWorksInABubbleAndAfterIt(t *testing.T) {
	eachPool(t, func(t *testing.T, open opener) {
		const size = 9 * mib
		a, b := open(t, size)
		var full mpool.Buffer
		synctest.Test(t, func(t *testing.T) {
			full = alloc(t, a, size)
			wantTimeout(t, b, 100, time.Second)
		})
		testenv.Must(t, errors.Join(a.Free(full), useWithin(time.Minute, b, size)))
	})
}

func TestAPoolFromOutsideCanBeFinalizedInABubble(t *testing.T) {
	eachPool(t, func(t *testing.T, open opener) {
		const size = 9 * mib
		a, b := open(t, size)
		full, outside := alloc(t, a, size), make(chan error, 1)
		go func() { outside <- useWithin(time.Minute, b, 100) }()
		synctest.Test(t, func(t *testing.T) {
			wantTimeout(t, b, 100, time.Second)
			_ = b.Finalize() // which may report the full buffer
		})
		testenv.WantError(t, <-outside, mpool.ErrClosed)
		_ = a.Free(full) // a may be b
	})
}

func TestAFreeInABubbleWakesAWaiterHoweverLongTheTestHasRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := shared(base.Options{})(t, unit)
		full, done := alloc(t, a, unit), make(chan error, 1)
		go func() { done <- useWithin(time.Minute, b, unit) }()
		synctest.Wait()
		proc.Sleep(4 * core.PollInterval) // on the machine's clock, its place in line runs out
		testenv.Must(t, a.Free(full))
		if synctest.Wait(); len(done) == 0 {
			t.Error("the waiter was not woken")
		}
		testenv.Must(t, <-done)
	})
}

// The runtime crashes at the next Sleep once a bubble's clock has reached its end, in 2262.
func TestWaitingForAFreeFromOutsideDoesNotUseUpABubblesClock(t *testing.T) {
	eachPool(t, func(t *testing.T, open opener) {
		a, b := open(t, unit)
		full, freed := alloc(t, a, unit), make(chan error, 1)
		time.AfterFunc(100*time.Millisecond, func() { freed <- a.Free(full) })
		synctest.Test(t, func(t *testing.T) {
			got, err := mpool.AllocContext(t.Context(), b, unit, 0)
			testenv.Must(t, errors.Join(err, b.Free(got)))
			if year := time.Now().Year(); year > 2100 {
				t.Errorf("the wait lasted until %d", year)
			}
		})
		testenv.Must(t, <-freed)
	})
}

func TestAPoolFromABubbleWorksOutside(t *testing.T) {
	options := base.Options{DebugProfile: filepath.Join(t.TempDir(), "profile")}
	var p mpool.Mpool
	var full mpool.Buffer
	synctest.Test(t, func(t *testing.T) {
		var err error
		p, err = anon.Open(anon.Options{Size: 9 * mib, Pool: options})
		testenv.Must(t, err)
		full = alloc(t, p, 9*mib)
	})
	time.AfterFunc(5*time.Millisecond, func() { _ = p.Free(full) }) // or else the wait fails
	testenv.Must(t, errors.Join(useWithin(time.Minute, p, 100), p.Finalize()))
}

func TestBubblesAndTheOutsideCanWaitInOnePoolAtOnce(t *testing.T) {
	eachPool(t, func(t *testing.T, open opener) {
		a, b := open(t, unit)
		takeTurns := func(t *testing.T, p mpool.Mpool) {
			for range 20 {
				if err := use(context.Background(), p, unit, 0); err != nil {
					t.Error(err)
				}
			}
		}
		full := alloc(t, a, unit)
		var users sync.WaitGroup
		for _, p := range []mpool.Mpool{a, b} {
			users.Go(func() { takeTurns(t, p) })
			users.Go(func() {
				t.Run("bubble", func(t *testing.T) { synctest.Test(t, func(t *testing.T) { takeTurns(t, p) }) })
			})
		}
		time.Sleep(2 * time.Millisecond)
		testenv.Must(t, a.Free(full))
		users.Wait()
	})
}

func TestTransfersKeepToTheMachinesClock(t *testing.T) {
	p, err := sm.Open(sm.Options{Backing: sm.Memfd, Size: mib, TransitTTL: time.Hour})
	testenv.Must(t, err)
	finalized(t, p)
	var handle mpool.Handle
	send := func(t *testing.T) {
		handle, err = mpool.Transfer(p, alloc(t, p, 100))
		testenv.Must(t, err)
	}
	receive := func(t *testing.T) {
		b, err := mpool.Import(p, handle)
		testenv.Must(t, errors.Join(err, p.Free(b)))
	}
	send(t)
	synctest.Test(t, func(t *testing.T) {
		receive(t)
		send(t)
	})
	receive(t)
}
