package waiting

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

// slowSource takes its time to answer Map.
type slowSource struct {
	base.Source
	delay time.Duration
	full  bool
	calls atomic.Int64
}

func (s *slowSource) Map(size, align int) (base.Region, error) {
	s.calls.Add(1)
	if time.Sleep(s.delay); s.full {
		return base.Region{}, mpool.ErrNoMemory
	}
	return s.Source.Map(size, align)
}

func eachSlowPool(t *testing.T, full bool, test func(*testing.T, mpool.Mpool, *slowSource)) {
	for name, options := range map[string]base.Options{"bucket": {}, "direct": {Allocator: base.Direct}, "debug": {Debug: true}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				source := &slowSource{Source: base.Anonymous(), delay: time.Second, full: full}
				p, err := base.New(source, base.Spec{}, options)
				testenv.Must(t, err)
				test(t, finalized(t, p), source)
			})
		})
	}
}

func wantTimeout(t *testing.T, p mpool.Mpool, size int, limit time.Duration) {
	began := time.Now()
	err := useWithin(limit, p, size)
	if took := time.Since(began); !isTimeout(err) || took < limit || took > limit+5*time.Millisecond {
		t.Errorf("a call with %v to wait took %v, and returned %v", limit, took, err)
	}
}

func TestCallersShareAnAttemptToGrowAndLeaveItOnTime(t *testing.T) {
	eachSlowPool(t, true, func(t *testing.T, p mpool.Mpool, source *slowSource) {
		if _, err := p.Alloc(mib, 0); err == nil {
			t.Fatal("a full source gave memory")
		}
		one := source.calls.Swap(0)
		var callers sync.WaitGroup
		for range 50 {
			callers.Go(func() { wantTimeout(t, p, mib, time.Duration(one)*time.Second-time.Second/2) })
		}
		callers.Wait()
		if time.Sleep(time.Minute); source.calls.Load() != one {
			t.Errorf("50 callers asked the source %d times, and one Alloc %d times", source.calls.Load(), one)
		}
	})
}

func TestOneRefusalServesAllWhoWantAsMuch(t *testing.T) {
	eachSlowPool(t, true, func(t *testing.T, p mpool.Mpool, _ *slowSource) {
		for i := range 50 {
			background(t, func(ctx context.Context) error { return use(ctx, p, mib+i, 0) })
			synctest.Wait()
		}
		time.Sleep(10 * time.Second)
		// StatsOf would wait for debug mode's mutex, and stop the clock.
		if debugged, ok := p.(interface{ Unwrap() mpool.Mpool }); ok {
			p = debugged.Unwrap()
		}
		if s, err := mpool.StatsOf(p); err != nil || s.Waits != 50 {
			t.Errorf("%d callers have been refused, want 50: %v", s.Waits, err)
		}
	})
}

func TestABufferThatComesTooLateIsNoLeak(t *testing.T) {
	eachSlowPool(t, false, func(t *testing.T, p mpool.Mpool, _ *slowSource) {
		wantTimeout(t, p, mib, 100*time.Millisecond)
		testenv.Must(t, p.Finalize())
	})
}

func TestFinalizeEndsAnAttemptAtTheSourcesNextAnswer(t *testing.T) {
	eachSlowPool(t, true, func(t *testing.T, p mpool.Mpool, source *slowSource) {
		wantTimeout(t, p, unit, 990*time.Millisecond)
		if testenv.Must(t, p.Finalize()); source.calls.Load() != 1 {
			t.Errorf("the source was asked %d times", source.calls.Load())
		}
	})
}

func TestASlowSourceKeepsNoOtherWaiterFromRoomThatIsFreed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &slowSource{Source: base.Anonymous()}
		p, err := base.New(source, base.Spec{}, base.Options{})
		testenv.Must(t, err)
		finalized(t, p)
		first := alloc(t, p, unit)
		source.full = true
		for b, err := p.Alloc(unit, 0); err == nil; b, err = p.Alloc(unit, 0) {
			t.Cleanup(func() { testenv.Must(t, p.Free(b)) })
		}
		source.delay = time.Minute
		background(t, func(ctx context.Context) error { return use(ctx, p, 2*unit, 0) })
		synctest.Wait()
		time.AfterFunc(time.Second, func() { _ = p.Free(first) }) // or else the wait fails
		testenv.Must(t, useWithin(time.Second+5*time.Millisecond, p, 100))
	})
}

// Each attempt of the direct allocator is one call of the source.
func TestAnIdleQueueCostsAFewAttemptsWhateverItsSizes(t *testing.T) {
	for name, step := range map[string]int{"equal": 0, "rising": 64, "falling": -64} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				source := &slowSource{Source: base.Anonymous(), full: true}
				p, err := base.New(source, base.Spec{}, base.Options{Allocator: base.Direct})
				testenv.Must(t, err)
				finalized(t, p)
				for i := range 200 {
					background(t, func(ctx context.Context) error { return use(ctx, p, mib+i*step, 0) })
					synctest.Wait()
				}
				source.calls.Store(0)
				if time.Sleep(core.PollInterval * 3 / 2); source.calls.Load() == 0 || source.calls.Load() > 5 {
					t.Errorf("one look for 200 waiters took %d attempts", source.calls.Load())
				}
			})
		})
	}
}
