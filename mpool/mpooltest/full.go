package mpooltest

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/mcapool/mcapool/mpool"
)

var fullChecks = []check{
	{"PastTheCapacityIsTooLarge", func(t *testing.T, p *pool) {
		capacity := p.capacity()
		want(t, "Alloc past the capacity", errOf(p.Alloc(capacity+1, 0)), mpool.ErrTooLarge)
		b := p.alloc(capacity, 0)
		want(t, "Alloc past the capacity of a full pool", errOf(p.Alloc(capacity+1, 0)), mpool.ErrTooLarge)
		for _, size := range []int{1, capacity} {
			_, err := p.Alloc(size, 0)
			want(t, fmt.Sprintf("Alloc(%d, 0) in a full pool", size), err, mpool.ErrNoMemory)
			if errors.Is(err, mpool.ErrTooLarge) {
				t.Errorf("Alloc(%d, 0) would fit an empty pool, but is ErrTooLarge: %v", size, err)
			}
		}
		if n := p.stats().Refusals; n != 2 {
			t.Errorf("Stats has %d refusals after two ErrNoMemory", n)
		}
		p.free(b)
	}},

	{"WorksAgainAfterAFree", func(t *testing.T, p *pool) {
		capacity := p.capacity()
		for _, size := range []int{capacity / rounds(10_000), capacity / 100, capacity / 8} {
			held := p.exhaust(size)
			ok(t, "the buffers of a full pool", checkDisjoint(held))
			for i, b := range held {
				p.fill(b.Bytes(), i)
			}
			for _, i := range []int{0, len(held) / 2, len(held) - 1} {
				p.free(held[i])
				held[i] = p.filled(size, i)
				want(t, "Alloc in a pool that is full again", errOf(p.Alloc(size, 0)), mpool.ErrNoMemory)
			}
			for i, b := range held {
				p.intact("a buffer of a full pool", b, i)
			}
			p.free(held...)
		}
	}},

	{"FreedMemoryServesAnySizeWhoeverFreedIt", func(t *testing.T, p *pool) {
		capacity := p.capacity()
		peers := p.peers()
		for i, size := range []int{capacity / rounds(16_000), capacity / 4, capacity / 500, capacity / 30} {
			owner, next := peers[i%len(peers)], peers[(i+1)%len(peers)]
			held := owner.exhaust(size)
			// Several goroutines free, so that the blocks land in several caches.
			const workers = 4
			together(t, workers, func(worker int) error {
				for j := worker; j < len(held); j += workers {
					if err := owner.Free(held[j]); err != nil {
						return fmt.Errorf("freeing on another goroutine: %w", err)
					}
				}
				return nil
			})
			next.wantAllRoom()
		}
	}},

	{"RoundingWastesLittleOfALargeBlock", func(_ *testing.T, p *pool) {
		size := p.capacity() / 16 * 5
		p.free(p.alloc(size, 0), p.alloc(size, 0), p.alloc(size, 0))
	}},

	{"AllocContextGivesUpWithItsContext", func(t *testing.T, p *pool) {
		b := p.waitable()
		for _, deadline := range []bool{true, false} {
			ended, err := p.waitBriefly(deadline)
			if ended == nil {
				t.Fatalf("AllocContext did not wait in a full pool: got error %v", err)
			}
			want(t, "AllocContext whose context ended", err, ended)
			want(t, "AllocContext whose context ended", err, mpool.ErrNoMemory)
		}
		p.free(b)
		p.wantAllRoom()
	}},

	{"AllocContextIsWokenByAFree", func(t *testing.T, p *pool) {
		const waiters = 3
		for _, waiter := range p.peers() {
			for _, size := range []int{100, p.capacity()} {
				b := p.waitable()
				done := waiter.await(waiters, size)
				p.free(b)
				for range waiters {
					ok(t, "AllocContext after a Free", <-done)
				}
			}
		}
	}},

	{"AllocContextIsWokenByFinalize", func(t *testing.T, p *pool) {
		p.waitable()
		done := p.await(1, 100)
		want(t, "Finalize of a full pool", p.Finalize(), mpool.ErrLeak)
		want(t, "AllocContext during Finalize", <-done, mpool.ErrClosed)
	}},

	{"StatsCountEachCallThatWaitsOnce", func(t *testing.T, p *pool) {
		const waiters = 2
		b := p.waitable()
		want(t, "Alloc in a full pool", errOf(p.Alloc(100, 0)), mpool.ErrNoMemory)
		if n := p.stats().Waits; n != 0 {
			t.Fatalf("Stats has %d waits before any call has waited", n)
		}
		done := p.await(waiters, p.capacity())
		for deadline := time.Now().Add(timeout); p.stats().Waits < waiters && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
		}
		time.Sleep(60 * time.Millisecond) // for the waiters to poll again and find no room
		p.free(b)
		for range waiters {
			ok(t, "AllocContext after a Free", <-done)
		}
		if n := p.stats().Waits; n != waiters {
			t.Errorf("Stats has %d waits after %d calls that waited", n, waiters)
		}
	}},
}

// waitable fills p with one buffer, or skips the test if p cannot wait for room.
func (p *pool) waitable() mpool.Buffer {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), timeout)
	defer cancel()
	b, err := mpool.AllocContext(ctx, p, p.capacity(), 0)
	need(p.t, "AllocContext in an empty pool", err)
	return b
}

// await starts n goroutines that wait for size bytes and free them, and gives
// them time to fall asleep.
func (p *pool) await(n, size int) <-chan error {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), timeout)
	p.t.Cleanup(cancel)
	done := make(chan error, n)
	for range n {
		go func() {
			b, err := mpool.AllocContext(ctx, p, size, 0)
			if err == nil {
				err = errors.Join(checkShape(b, size, 0), p.Free(b))
			}
			if ctx.Err() != nil {
				err = fmt.Errorf("still asleep after %v", timeout)
			}
			done <- err
		}()
	}
	select {
	case err := <-done:
		p.t.Fatalf("AllocContext did not wait in a full pool: got error %v", err)
	case <-time.After(10 * time.Millisecond):
	}
	return done
}

// waitBriefly calls AllocContext with a context that ends during the call, and
// returns the errors of both.
func (p *pool) waitBriefly(deadline bool) (ended, err error) {
	for limit := 5 * time.Millisecond; ; limit *= 4 {
		ctx, cancel := context.WithCancel(context.Background())
		stop := cancel
		if deadline {
			ctx, stop = context.WithTimeout(ctx, limit)
		} else {
			time.AfterFunc(limit, cancel)
		}
		_, err = mpool.AllocContext(ctx, p, 100, 0)
		ended = ctx.Err()
		stop()
		cancel()
		// On a slow machine the context may end before the call begins.
		if ended == nil || errors.Is(err, mpool.ErrNoMemory) || limit > time.Second {
			return ended, err
		}
	}
}
