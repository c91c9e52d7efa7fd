package waiting

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
)

func TestEachFreeServesTheOldestWaiterAtOnce(t *testing.T) {
	eachPoolInABubble(t, mib, func(t *testing.T, a, b mpool.Mpool) {
		full := alloc(t, a, mib)
		served, next := make(chan int, 6), make(chan struct{})
		for i, p := range []mpool.Mpool{b, a, a, b, a, b} {
			go func() {
				got, err := mpool.AllocContext(t.Context(), p, mib, 0)
				served <- i
				<-next
				if err := errors.Join(err, p.Free(got)); err != nil {
					t.Error(err)
				}
			}()
			synctest.Wait()
		}
		testenv.Must(t, a.Free(full))
		var order []int
		for range cap(served) {
			if synctest.Wait(); len(served) != 1 {
				t.Errorf("a free served %d waiters", len(served))
			}
			order = append(order, <-served)
			next <- struct{}{}
		}
		if synctest.Wait(); !slices.IsSorted(order) {
			t.Errorf("the waiters were served in the order %v", order)
		}
	})
}

func TestAFreeThatIsTooSmallForTheFirstWaitersServesAnother(t *testing.T) {
	eachPoolInABubble(t, 16*unit, func(t *testing.T, a, b mpool.Mpool) {
		const guard = 1024 // room for debug mode's
		hold(t, a, 15*unit-guard)
		last := alloc(t, a, unit-guard)
		for units := 12; units > 1; units-- {
			background(t, func(ctx context.Context) error { return use(ctx, a, units*unit, 0) })
			synctest.Wait()
		}
		done := make(chan error, 1)
		go func() { done <- useWithin(time.Minute, b, unit) }()
		synctest.Wait()
		testenv.Must(t, a.Free(last))
		if synctest.Wait(); len(done) == 0 {
			t.Error("the last waiter was not woken")
		}
		testenv.Must(t, <-done)
	})
}

func TestAFreeWakesAWaiterThatSharedTheRefusalOfOneThatLeft(t *testing.T) {
	eachPoolInABubble(t, mib, func(t *testing.T, a, b mpool.Mpool) {
		hold(t, a, mib-unit-100) // with room for debug mode's guard
		last, done := alloc(t, a, unit-100), make(chan error, 2)
		ctx, cancel := context.WithCancel(t.Context())
		for _, ctx := range []context.Context{ctx, t.Context()} {
			go func() { done <- use(ctx, b, unit, 0) }()
			synctest.Wait()
		}
		cancel()
		testenv.WantError(t, <-done, context.Canceled)
		synctest.Wait()
		testenv.Must(t, a.Free(last))
		if synctest.Wait(); len(done) == 0 {
			t.Error("the waiter was not woken")
		}
		testenv.Must(t, <-done)
	})
}

// A bubble's clock advances only if all goroutines sleep, which takes a lost wake-up here.
func TestNoWakeUpIsLost(t *testing.T) {
	eachPoolInABubble(t, 4*unit, func(t *testing.T, a, b mpool.Mpool) {
		began := time.Now()
		var users sync.WaitGroup
		for i := range uint64(12) {
			p, random := []mpool.Mpool{a, b}[i%2], rand.New(rand.NewPCG(2, i))
			users.Go(func() {
				for range 100 {
					got, err := mpool.AllocContext(t.Context(), p, 1+random.IntN(4*unit>>random.IntN(8)), 0)
					runtime.Gosched()
					if err := errors.Join(err, p.Free(got)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		if users.Wait(); time.Since(began) != 0 {
			t.Errorf("the waiters slept for %v", time.Since(began))
		}
	})
}

// cycle starts 45 clients that each keep a unit for about so long, again and again.
func cycle(t *testing.T, p mpool.Mpool, length time.Duration) {
	for i := range uint64(45) {
		random := rand.New(rand.NewPCG(1, i))
		background(t, func(ctx context.Context) error {
			return use(ctx, p, unit, length/2+time.Duration(random.Int64N(int64(length))))
		})
	}
	time.Sleep(3 * length)
}

func TestALargeRequestGetsItsTurnAmongSmallOnes(t *testing.T) {
	for _, length := range []time.Duration{20 * time.Millisecond, 5 * time.Second} {
		t.Run(length.String(), func(t *testing.T) {
			eachPoolInABubble(t, 64*unit, func(t *testing.T, a, b mpool.Mpool) {
				cycle(t, a, length)
				testenv.Must(t, useWithin(20*length, b, 25*unit))
			})
		})
	}
}

func TestARequestThatCannotBeMetLetsTheNextHaveItsTurn(t *testing.T) {
	eachPoolInABubble(t, 72*unit, func(t *testing.T, a, b mpool.Mpool) {
		hold(t, a, 8*unit)
		background(t, func(ctx context.Context) error { return use(ctx, a, 72*unit, 0) })
		cycle(t, a, 200*time.Millisecond)
		time.Sleep(3 * time.Second)
		// A rest among peers is on the machine's clock, which a bubble outruns.
		testenv.Must(t, useWithin(time.Minute, a, 25*unit))
		testenv.Must(t, useWithin(time.Minute, b, unit))
	})
}

// The large request needs the room of a buffer that is freed only after many small requests.
func TestAPipelineThatMustAllocateToFreeIsNotDeadlocked(t *testing.T) {
	for name, noisy := range map[string]bool{"quiet": false, "beside Alloc and Free": true} {
		t.Run(name, func(t *testing.T) {
			eachPoolInABubble(t, 16*unit, func(t *testing.T, a, b mpool.Mpool) {
				input := alloc(t, a, 8*unit)
				large := make(chan error, 1)
				go func() { large <- useWithin(time.Minute, b, 12*unit) }()
				if noisy {
					background(t, func(context.Context) error {
						time.Sleep(10 * time.Millisecond)
						got, err := a.Alloc(unit, 0) // which is never held back
						return errors.Join(err, a.Free(got))
					})
				}
				const steps, step = 100, 20 * time.Millisecond
				ctx, cancel := context.WithTimeout(t.Context(), 2*steps*step)
				defer cancel()
				for i := range steps {
					if err := use(ctx, a, unit, step); err != nil {
						t.Errorf("step %d, at half speed: %v", i, err)
						break
					}
				}
				testenv.Must(t, errors.Join(a.Free(input), <-large))
			})
		})
	}
}
