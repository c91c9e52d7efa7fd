package plugins

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/plugin"
)

func TestAllocContextLeavesAHungPluginWhenItsContextEnds(t *testing.T) {
	r := newRig(t)
	path := r.plugin("a")
	p := r.open(plugin.Options{Path: path})
	held := painted(t, p, 100, 1)
	r.inject(path, "hang")
	ctx, cancel := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	for range 50 {
		callers.Go(func() {
			if _, err := mpool.AllocContext(ctx, p, 2*mib, 0); !errors.Is(err, context.Canceled) {
				t.Errorf("got %v, want the context's error", err)
			}
		})
	}
	eventually(t, "the call", func() bool { return r.logged("waiting for the device") == 1 })
	small, err := mpool.AllocContext(ctx, p, 5000, 0) // for which the first region has room
	testenv.Must(t, errors.Join(err, p.Free(small), p.Free(held)))
	cancel()
	callers.Wait()
	if !alive(latest(path)) || len(starts(path)) != 1 {
		t.Error("the callers waited for the plugin's time limit")
	}
	r.inject(path, "")
	kill(t, latest(path))
}

func TestAPluginsPoolWorksInABubbleWhereverItWasOpened(t *testing.T) {
	r := newRig(t)
	options := plugin.Options{Path: r.plugin("a"), Size: 4 * mib, Params: pinning}
	use := func(t *testing.T, p mpool.Mpool) {
		full, err := mpool.AllocContext(t.Context(), p, 4*mib, 0)
		testenv.Must(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		_, err = mpool.AllocContext(ctx, p, mib, 0)
		testenv.WantError(t, err, context.DeadlineExceeded)
		testenv.Must(t, p.Free(full))
	}
	outer := r.open(options)
	var inner mpool.Mpool
	synctest.Test(t, func(t *testing.T) {
		inner = r.open(options)
		use(t, outer)
		use(t, inner)
		testenv.Must(t, r.open(options).Finalize())
	})
	testenv.Must(t, errors.Join(outer.Finalize(), inner.Finalize()))
}
