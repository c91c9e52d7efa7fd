package mpool_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

const frameSize = 256 << 10

// fullOfFrames returns a pool that has no room left, and its eight buffers.
func fullOfFrames(t *testing.T) (pool mpool.Mpool, frames []mpool.Buffer) {
	t.Helper()
	pool = must(sm.Open(sm.Options{Backing: sm.Memfd, Size: 8 * frameSize}))
	t.Cleanup(func() { _ = pool.Finalize() }) // reports the frames
	check(pool.Free(must(pool.Alloc(1000, 0))))
	for range 8 {
		frames = append(frames, must(pool.Alloc(frameSize, 0)))
	}
	return pool, frames
}

// cancelOnceWaiting calls cancel when the pool has had more waits than before.
func cancelOnceWaiting(p mpool.Mpool, before int64, cancel func()) {
	for must(mpool.StatsOf(p)).Waits == before {
		time.Sleep(time.Millisecond)
	}
	cancel()
}

func TestARefusalNamesTheBlocksInTransit(t *testing.T) {
	for name, refuse := range map[string]func(mpool.Mpool, mpool.Buffer) (mpool.Buffer, error){
		"Alloc":   func(p mpool.Mpool, _ mpool.Buffer) (mpool.Buffer, error) { return p.Alloc(frameSize, 0) },
		"Realloc": func(p mpool.Mpool, b mpool.Buffer) (mpool.Buffer, error) { return p.Realloc(b, 2*frameSize) },
		"AllocContext": func(p mpool.Mpool, _ mpool.Buffer) (mpool.Buffer, error) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			go cancelOnceWaiting(p, must(mpool.StatsOf(p)).Waits, cancel)
			return mpool.AllocContext(ctx, p, frameSize, 0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			pool, frames := fullOfFrames(t)
			_, before := refuse(pool, frames[0])
			if !errors.Is(before, mpool.ErrNoMemory) || strings.Contains(before.Error(), "transit") {
				t.Fatalf("with nothing in transit: %v", before)
			}
			for _, frame := range frames[5:] {
				must(mpool.Transfer(pool, frame))
			}
			if strings.Contains(before.Error(), "transit") {
				t.Errorf("a message changed after it was read: %v", before)
			}
			wantTransit := func(err error) {
				t.Helper()
				for _, want := range []string{"no room for", "raise sm.size", "in transit: 3 buffers of 768 KiB", "sm.transit_ttl"} {
					if !errors.Is(err, mpool.ErrNoMemory) || !strings.Contains(err.Error(), want) {
						t.Errorf("got %v, want ErrNoMemory with %q", err, want)
					}
				}
			}
			_, err := refuse(pool, frames[0])
			wantTransit(err)
			_, err = refuse(pool, frames[0])
			_ = pool.Finalize() // programs often clean up before they print
			wantTransit(err)
		})
	}
}
