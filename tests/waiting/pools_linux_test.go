package waiting

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/sm"
)

const (
	unit = 64 << 10
	mib  = 1 << 20
)

// An opener returns two ways into one new pool: two peers, or else the same pool twice.
type opener func(t *testing.T, size int) (a, b mpool.Mpool)

func private(options base.Options) opener {
	return func(t *testing.T, size int) (a, b mpool.Mpool) {
		a, err := anon.Open(anon.Options{Size: size, Pool: options})
		testenv.Must(t, err)
		return finalized(t, a), a
	}
}

func shared(options base.Options) opener {
	return func(t *testing.T, size int) (a, b mpool.Mpool) {
		o := sm.Options{Name: "pool", Dir: t.TempDir(), Size: size, OnDemand: true, Pool: options}
		a, errA := sm.Open(o)
		b, errB := sm.Open(o)
		testenv.Must(t, errors.Join(errA, errB))
		return finalized(t, a), finalized(t, b)
	}
}

func finalized(t *testing.T, p mpool.Mpool) mpool.Mpool {
	t.Cleanup(func() { testenv.Must(t, p.Finalize()) })
	return p
}

func eachPool(t *testing.T, test func(*testing.T, opener)) {
	for name, open := range map[string]opener{
		"anon":       private(base.Options{}),
		"anon,debug": private(base.Options{Debug: true}),
		"direct":     private(base.Options{Allocator: base.Direct}),
		"sm":         shared(base.Options{}),
		"sm,debug":   shared(base.Options{Debug: true}),
	} {
		t.Run(name, func(t *testing.T) { test(t, open) })
	}
}

// eachPoolInABubble gives each test a clock that only waiting advances.
func eachPoolInABubble(t *testing.T, size int, test func(t *testing.T, a, b mpool.Mpool)) {
	eachPool(t, func(t *testing.T, open opener) {
		synctest.Test(t, func(t *testing.T) {
			a, b := open(t, size)
			test(t, a, b)
		})
	})
}

func alloc(t *testing.T, p mpool.Mpool, size int) mpool.Buffer {
	t.Helper()
	b, err := p.Alloc(size, 0)
	testenv.Must(t, err)
	return b
}

// hold keeps size bytes until the test ends.
func hold(t *testing.T, p mpool.Mpool, size int) {
	t.Helper()
	b := alloc(t, p, size)
	t.Cleanup(func() { testenv.Must(t, p.Free(b)) })
}

// use waits for a buffer, keeps it for a while and frees it.
func use(ctx context.Context, p mpool.Mpool, size int, length time.Duration) error {
	b, err := mpool.AllocContext(ctx, p, size, 0)
	if err != nil {
		return err
	}
	time.Sleep(length)
	return p.Free(b)
}

// useWithin is use for a caller that waits so long at most, and frees at once.
func useWithin(limit time.Duration, p mpool.Mpool, size int) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return use(ctx, p, size, 0)
}

// background repeats work until the test ends.
func background(t *testing.T, work func(context.Context) error) {
	done := make(chan struct{})
	t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		for ctx := t.Context(); ctx.Err() == nil; {
			if err := work(ctx); err != nil && ctx.Err() == nil {
				t.Error(err)
				return
			}
		}
	}()
}
