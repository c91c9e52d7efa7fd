package shared

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
)

const unit = 64 << 10

// useUnit waits for a unit, keeps it for a while and frees it.
func useUnit(pool mpool.Mpool, limit, length time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	b, err := mpool.AllocContext(ctx, pool, unit, 0)
	time.Sleep(length)
	return errors.Join(err, pool.Free(b))
}

func TestALargeRequestGetsItsTurnAmongAnotherProcesssSmallOnes(t *testing.T) {
	o := fresh(t)
	pool, large := open(t, o), join(t, o)
	ctx, stop := context.WithCancel(t.Context())
	var clients, started sync.WaitGroup
	defer clients.Wait()
	defer stop()
	for i := range 45 {
		started.Add(1)
		clients.Go(func() {
			for start := sync.OnceFunc(started.Done); ctx.Err() == nil; start() {
				if err := useUnit(pool, hang, time.Duration(10+i)*time.Millisecond); err != nil {
					t.Error(err)
				}
			}
		})
	}
	started.Wait()
	large.do(request{Op: opAlloc, Size: 25 * unit})
}

func TestAWaiterThatStopsOrDiesInItsTurnHoldsNobodyBackForGood(t *testing.T) {
	for name, end := range map[string]func(*peer){"stopped": (*peer).stop, "killed": (*peer).kill} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := fresh(t)
			pool, waiter := open(t, o), join(t, o)
			_, err := pool.Alloc(mib, 0)
			testenv.Must(t, err)
			waiter.send(request{Op: opAlloc, Size: o.Size})
			// There is room for a unit, so only a turn makes a call wait.
			for began := time.Now(); stats(t, pool).Waits == 0; {
				if _ = useUnit(pool, core.PollInterval/10, time.Millisecond); time.Since(began) > hang {
					t.Fatal("the waiter never had a turn")
				}
			}
			end(waiter)
			for range 10 {
				testenv.Must(t, useUnit(pool, hang, 0))
			}
		})
	}
}
