package budget_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/budget"
	"github.com/mcapool/mcapool/mpool/mpooltest"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/mpool/store"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func errOf[T any](_ T, err error) error { return err }

// finalized has the test fail if pool leaks.
func finalized(t *testing.T, pool mpool.Mpool) mpool.Mpool {
	t.Cleanup(func() { testenv.Must(t, pool.Finalize()) })
	return pool
}

func private(t *testing.T) mpool.Mpool { return finalized(t, must(anon.Open(anon.Options{}))) }

func shared(t *testing.T, o base.Options) mpool.Mpool {
	return finalized(t, must(sm.Open(sm.Options{Backing: sm.Memfd, Size: 16 << 20, Pool: o})))
}

func wantLive(t *testing.T, p mpool.Mpool, buffers, bytes int64) {
	t.Helper()
	if s := must(mpool.StatsOf(p)); s.LiveBuffers != buffers || s.LiveBytes != bytes {
		t.Errorf("%d buffers of %d bytes are live, want %d of %d", s.LiveBuffers, s.LiveBytes, buffers, bytes)
	}
}

func TestAPoolWithAQuotaConforms(t *testing.T) {
	mpooltest.Run(t, mpooltest.Config{Open: func(_ *testing.T, size int) mpool.Mpool {
		return must(anon.Open(anon.Options{Size: size, Pool: base.Options{Quota: 100 * size}}))
	}})
}

func TestARefusalNamesTheBudgetThatIsShort(t *testing.T) {
	pool := private(t)
	tenant := must(budget.New(pool, "tenant", 1000))
	first, second := must(budget.New(tenant, "first", 600)), must(budget.New(tenant, "second", 600))
	b := must(first.Alloc(500, 0))
	testenv.WantError(t, errOf(first.Alloc(101, 0)), mpool.ErrNoMemory, `budget "first"`, "500 bytes of its 600 bytes")
	testenv.WantError(t, errOf(mpool.AllocZeroed(second, 501, 0)), mpool.ErrNoMemory, `budget "tenant"`)
	testenv.WantError(t, errOf(first.Alloc(601, 0)), mpool.ErrTooLarge, `budget "first"`)
	testenv.WantError(t, errOf(first.Realloc(b, 601)), mpool.ErrTooLarge, `budget "first"`)
	testenv.WantError(t, errOf(first.Alloc(-1, 0)), mpool.ErrInvalid)
	testenv.WantError(t, errOf(first.Alloc(1, 3)), mpool.ErrInvalid)
	testenv.WantError(t, errOf(budget.New(pool, "none", 0)), mpool.ErrInvalid, `"none"`)
	testenv.WantError(t, errOf(budget.New(nil, "nil", 1)), mpool.ErrInvalid)

	b = must(first.Realloc(b, 600))
	wantLive(t, tenant, 1, 600)
	b = must(first.Realloc(b, 400))
	other := must(second.Alloc(600, 0))
	if s := must(first.Stats()); s.Refusals != 1 || s.CapacityBytes != 600 {
		t.Errorf("the budget has %+v", s)
	}
	testenv.Must(t, errors.Join(mpool.FreeSlice(first, b.Bytes()), second.Free(other)))
	testenv.WantError(t, second.Free(other), mpool.ErrStale)
	testenv.Must(t, tenant.Free(must(tenant.Alloc(1000, 0))))
	testenv.WantError(t, errOf(tenant.Alloc(1001, 0)), mpool.ErrTooLarge)
}

func TestAChargeEndsWithItsHoldByAnyRoute(t *testing.T) {
	for name, options := range map[string]base.Options{"plain": {}, "debug": {Debug: true}, "quota": {Quota: 5000 * 64}} {
		t.Run(name, func(t *testing.T) {
			const many = 5000 // too many to prune at a refusal
			pool := shared(t, options)
			outer := must(budget.New(pool, "outer", many*64))
			inner := must(budget.New(mpool.Observe(outer, mpool.Hooks{}), "inner", many*64))
			held := make([]mpool.Buffer, many)
			for i := range held {
				held[i] = must(inner.Alloc(64, 0))
			}
			receiver := must(queue.OpenReceiver(inner, "q", queue.Options{}))
			testenv.Must(t, must(queue.OpenSender(pool, "q", queue.Options{})).TrySend(held[0], nil))
			testenv.Must(t, must(queue.OpenSender(inner, "q", queue.Options{})).TrySend(held[1], nil))
			handles := []mpool.Handle{must(mpool.Transfer(pool, held[2])), must(mpool.Transfer(inner, held[3]))}
			for range 4 {
				must(inner.Alloc(64, 0))
			}
			testenv.WantError(t, errOf(inner.Alloc(1, 0)), mpool.ErrNoMemory)

			m, imported := must(receiver.TryReceive()), must(mpool.Import(inner, handles[0])) // neither is charged
			testenv.Must(t, outer.FreeAll())
			wantLive(t, pool, 4, 4*64)
			testenv.Must(t, inner.Free(must(inner.Alloc(many*64, 0))))
			testenv.Must(t, errors.Join(m.Ack(), must(receiver.TryReceive()).Ack(), inner.Free(imported), pool.Free(must(mpool.Import(pool, handles[1])))))
		})
	}
}

func TestABufferThatASenderMovesIsChargedOnce(t *testing.T) {
	const size = 1 << 20
	pool := shared(t, base.Options{})
	below := must(pool.Alloc(8*size, 0)) // the next ones lie where no backlog may
	above := must(pool.Alloc(6*size, 0))
	b := must(budget.New(pool, "sender", size))
	testenv.Must(t, pool.Free(above))
	sender := must(queue.OpenSender(b, "q", queue.Options{Transient: true}))
	moved := must(sender.Alloc(t.Context(), size))
	if moved.Addr() < above.Addr()+6*size {
		t.Fatal("the buffer was not moved, so the test proves nothing")
	}
	wantLive(t, b, 1, size)
	testenv.Must(t, errors.Join(sender.TrySend(moved, nil), b.Free(must(b.Alloc(size, 0))), sender.Close(), pool.Free(below)))
}

func TestABufferFreedThroughThePoolIsNoticed(t *testing.T) {
	pool := private(t)
	b := must(budget.New(pool, "b", 1000))
	testenv.Must(t, pool.Free(must(b.Alloc(1000, 0))))
	testenv.Must(t, pool.Free(must(b.Alloc(100, 0))))
	testenv.Must(t, b.Finalize())
}

func TestFinalizeEndsTheBudgetAlone(t *testing.T) {
	pool := private(t)
	b := must(budget.New(pool, "query", 100))
	leaked := must(b.Alloc(100, 0))
	synctest.Test(t, func(t *testing.T) {
		go func() {
			testenv.WantError(t, errOf(b.AllocContext(context.Background(), 1, 0)), mpool.ErrClosed, `"query"`)
		}()
		synctest.Wait()
		testenv.WantError(t, b.Finalize(), mpool.ErrLeak, `budget "query"`, "100 bytes")
		synctest.Wait()
	})
	testenv.WantError(t, errOf(b.Alloc(1, 0)), mpool.ErrClosed)
	testenv.WantError(t, b.FreeAll(), mpool.ErrClosed)
	testenv.Must(t, errors.Join(b.Finalize(), pool.Free(leaked)))
}

func TestAWaiterIsWokenByAFreeAndEndedByItsContextOrThePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := must(anon.Open(anon.Options{}))
		b := must(budget.New(pool, "query", 100))
		held, began := must(b.Alloc(100, 0)), time.Now()
		time.AfterFunc(time.Millisecond, func() { testenv.Must(t, b.Free(held)) })
		if must(b.AllocContext(t.Context(), 60, 0)); time.Since(began) != time.Millisecond {
			t.Errorf("it waited for %v", time.Since(began))
		}
		soon, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := errOf(mpool.AllocContext(soon, b, 60, 0))
		testenv.WantError(t, err, context.DeadlineExceeded)
		testenv.WantError(t, err, mpool.ErrNoMemory, `budget "query"`)
		if s := must(b.Stats()); s.Waits != 2 || s.Refusals != 1 {
			t.Errorf("the budget has %+v", s)
		}
		time.AfterFunc(time.Second, func() { testenv.WantError(t, pool.Finalize(), mpool.ErrLeak) })
		testenv.WantError(t, errOf(b.AllocContext(t.Context(), 60, 0)), mpool.ErrClosed)
	})
}

func TestTheToolsSeeAPeerWaitForItsQuota(t *testing.T) {
	dir := t.TempDir()
	pool := finalized(t, must(sm.Open(sm.Options{Dir: dir, Name: "quota", Size: 1 << 20, Pool: base.Options{Quota: 100}})))
	held, served := must(pool.Alloc(100, 0)), make(chan mpool.Buffer)
	go func() { served <- must(mpool.AllocContext(context.Background(), pool, 1, 0)) }()
	waits := func() []format.Wait { return must(shmfile.Inspect(dir, "quota", false)).Peers[0].Waits }
	for deadline := time.Now().Add(time.Minute); !slices.Equal(waits(), []format.Wait{{Kind: format.ForBudget}}); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the peer waits for %v", waits())
		}
	}
	if s := must(mpool.StatsOf(pool)); s.Waiters != 1 {
		t.Errorf("the pool has %+v", s)
	}
	testenv.Must(t, errors.Join(pool.Free(held), pool.Free(<-served)))
	if len(waits()) > 0 {
		t.Errorf("the peer still waits for %v", waits())
	}
}

func TestSmallRequestsDoNotStarveALargeOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := must(budget.New(private(t), "b", 400))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		var wg sync.WaitGroup
		for i := range 4 {
			wg.Go(func() {
				for small, err := b.AllocContext(ctx, 100, 0); err == nil; small, err = b.AllocContext(ctx, 100, 0) {
					time.Sleep(time.Duration(7+i) * time.Millisecond)
					testenv.Must(t, b.Free(small))
				}
			})
		}
		time.Sleep(time.Millisecond)
		testenv.Must(t, b.Free(must(b.AllocContext(ctx, 400, 0))))
		cancel()
		wg.Wait()
	})
}

func TestRacingCallsNeverPassTheLimitAndLeaveNoCharge(t *testing.T) {
	const limit = 200_000
	b := must(budget.New(private(t), "b", limit))
	var wg sync.WaitGroup
	for seed := range uint64(4) {
		wg.Go(func() {
			random, held := rand.New(rand.NewPCG(seed, 0)), make([]mpool.Buffer, 500)
			for n := range 20_000 {
				at := &held[random.IntN(len(held))]
				if resized, err := b.Realloc(*at, random.IntN(2)*random.IntN(1000)); err == nil {
					*at = resized
				} else if !errors.Is(err, mpool.ErrNoMemory) {
					t.Error(err)
				}
				if n%1000 == 0 && must(b.Stats()).LiveBytes > limit {
					t.Error("the budget is over its limit")
				}
			}
			for _, buffer := range held {
				if err := b.Free(buffer); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	all := must(b.Alloc(limit, 0))
	testenv.WantError(t, errOf(b.Alloc(1, 0)), mpool.ErrNoMemory)
	testenv.Must(t, b.Free(all))
}

func TestBudgetsThatWereDroppedAreCollected(t *testing.T) {
	pool := shared(t, base.Options{})
	var all []weak.Pointer[budget.Budget]
	for range 1000 {
		b := must(budget.New(pool, "request", 64))
		testenv.Must(t, b.Free(must(b.Alloc(64, 0))))
		all = append(all, weak.Make(b))
	}
	runtime.GC()
	living := 0
	for _, b := range all {
		if b.Value() != nil {
			living++
		}
	}
	if living > 100 {
		t.Errorf("%d budgets are still in memory", living)
	}
}

func TestAQuotaLimitsOnePeerAndDescribesItsPool(t *testing.T) {
	pool := shared(t, base.Options{Quota: 1000})
	b := must(pool.Alloc(1000, 0))
	testenv.WantError(t, errOf(pool.Alloc(1, 0)), mpool.ErrNoMemory, `"quota"`)
	if s := must(mpool.StatsOf(pool)); s.CapacityBytes != 16<<20 || s.Refusals != 1 || s.LiveBytes != 1000 {
		t.Errorf("the pool has %+v", s)
	}
	testenv.Must(t, errors.Join(pool.Free(b), sm.Resize(pool, 32<<20)))
	testenv.WantError(t, errOf(anon.Open(anon.Options{Pool: base.Options{Quota: -1}})), mpool.ErrInvalid, "quota is -1")
}

func TestFinalizeEndsAWaitForThePoolToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := finalized(t, must(anon.Open(anon.Options{Size: 1 << 20})))
		all := must(pool.Alloc(1<<20, 0))
		outer := must(budget.New(pool, "tenant", 1000))
		for _, b := range []*budget.Budget{must(budget.New(outer, "query", 100)), outer} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			time.AfterFunc(time.Second, func() { testenv.Must(t, b.Finalize()) })
			testenv.WantError(t, errOf(b.AllocContext(ctx, 100, 0)), mpool.ErrClosed, "budget")
		}
		testenv.Must(t, pool.Free(all))
	})
}

func TestFreeAllSparesWhatHasOtherHolders(t *testing.T) {
	for _, options := range []base.Options{{}, {Debug: true}} {
		pool := shared(t, options)
		b := must(budget.New(pool, "query", 400))
		names, receiver := must(store.Open(b)), must(queue.OpenReceiver(b, "q", queue.Options{Transient: true}))
		stored, _, err := names.GetOrLoad(t.Context(), "name", func() (mpool.Buffer, []byte, error) { return must(b.Alloc(100, 0)), nil, nil })
		testenv.Must(t, err)
		sent := must(b.Alloc(300, 0))
		imported := must(mpool.Import(b, must(mpool.Share(b, sent))))
		testenv.WantError(t, errOf(b.Realloc(sent, 200)), mpool.ErrInvalid)
		testenv.Must(t, must(queue.OpenSender(b, "q", queue.Options{Transient: true})).TrySend(sent, nil))
		m := must(receiver.TryReceive())
		testenv.Must(t, errors.Join(pool.Free(must(b.Alloc(300, 0))), b.FreeAll()))
		wantLive(t, b, 0, 0)
		testenv.WantError(t, pool.Free(stored), mpool.ErrStale)
		wantLive(t, pool, 2, 400)
		testenv.Must(t, errors.Join(m.Ack(), b.Free(imported), names.Delete("name")))
	}
}

func TestDebugModeBlamesTheBudgetsCaller(t *testing.T) {
	pool := must(anon.Open(anon.Options{Pool: base.Options{Debug: true, Quota: 100}}))
	must(pool.Alloc(1, 0))
	err := pool.Finalize()
	if testenv.WantError(t, err, mpool.ErrLeak, t.Name()); strings.Contains(err.Error(), "(*Budget)") {
		t.Errorf("the stack begins in the library: %v", err)
	}
}

// lookupCounter counts the calls of Lookup.
type lookupCounter struct {
	mpool.Mpool
	lookups int
}

func (c *lookupCounter) Unwrap() mpool.Mpool { return c.Mpool }

func (c *lookupCounter) Lookup(mem []byte) (mpool.Buffer, error) {
	c.lookups++
	return mpool.Lookup(c.Mpool, mem)
}

func TestFreeSliceEndsEveryChargeWithoutALookup(t *testing.T) {
	pool := &lookupCounter{Mpool: private(t)}
	outer := must(budget.New(pool, "outer", 100))
	inner := must(budget.New(outer, "inner", 100))
	for range 2 {
		mem := must(inner.Alloc(100, 0)).Bytes()
		testenv.Must(t, mpool.FreeSlice(inner, mem[:1]))
	}
	if pool.lookups != 0 {
		t.Errorf("it took %d lookups", pool.lookups)
	}

	b := must(inner.Alloc(100, 0))
	testenv.Must(t, mpool.FreeSlice(inner, b.Bytes()[:0:0])) // which names no buffer
	wantLive(t, inner, 1, 100)
	testenv.Must(t, pool.Free(b))
	next := must(pool.Alloc(100, 0)) // as a rule, at the address that the budgets still have
	testenv.Must(t, mpool.FreeSlice(inner, next.Bytes()))
	wantLive(t, pool, 0, 0)
	wantLive(t, outer, 0, 0)
}
