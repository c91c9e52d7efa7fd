package heap

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/mpool"
)

// eachCaching runs body on a heap whose Ps keep what they free, where they can, and on one with hints alone.
func eachCaching(t *testing.T, capacity int, body func(*testing.T, *Heap)) {
	t.Helper()
	t.Run("cached", func(t *testing.T) { body(t, newPrivate(t, capacity, true)) })
	t.Run("hints", func(t *testing.T) {
		h := newPrivate(t, capacity, true)
		h.cached = 0
		body(t, h)
	})
}

func TestFlushingNeitherLosesABlockNorGrantsOneTwice(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	const size, blocks = format.UnitSize / 4, 16
	eachCaching(t, size*blocks, func(t *testing.T, h *Heap) {
		var holders sync.Map
		var stop atomic.Bool
		var workers sync.WaitGroup
		for range 3 {
			workers.Go(func() {
				for !stop.Load() {
					b := must(h.Alloc(size, 0))
					if _, twice := holders.LoadOrStore(b.Addr(), true); twice {
						t.Errorf("the block at %#x has two holders", b.Addr())
					}
					holders.Delete(b.Addr())
					for range 100 {
						must(0, h.Free(must(h.Alloc(size, 0))))
					}
					must(0, h.Free(b))
				}
			})
		}
		for range 2000 {
			ok(t, h.lock())
			h.sweep()
			h.mu.Unlock()
		}
		stop.Store(true)
		workers.Wait()
		ok(t, h.Check())
		ok(t, h.Free(must(h.Alloc(size*blocks, 0))))
	})
}

// A P's owner may be stopped anywhere in Alloc, and flushCaches does not wait for it.
func TestAFlushLeavesTheBlockThatIsBeingPopped(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	h := newPrivate(t, 0, true)
	if h.cached == 0 {
		t.Skip("Ps keep no blocks on this platform")
	}
	first, second := must(h.Alloc(64, 0)), must(h.Alloc(64, 0))
	ok(t, errors.Join(h.Free(first), h.Free(second)))
	b := &h.caches.of(0).bins[format.ClassOf(64)]
	b.top -= address(hintSize)
	h.flushCaches()
	word := func(at address) format.BlockWord { return pointer[format.Entry](pointer[hint](at).entry).Load() }
	if popped, rest := word(b.top), word(b.top-address(hintSize)); !popped.Cached() || !rest.Available() || b.canPop(b.top+address(hintSize)) {
		t.Fatalf("the words are %#x and %#x", popped, rest)
	}
}

func TestOfRacingFreesExactlyOneSucceeds(t *testing.T) {
	eachCaching(t, 0, func(t *testing.T, h *Heap) {
		for range 5000 {
			b := must(h.Alloc(64, 0))
			other := make(chan error)
			go func() { other <- h.FreeSlice(b.Bytes()) }()
			if mine, theirs := h.Free(b), <-other; (mine == nil) == (theirs == nil) || mine != nil && !errors.Is(mine, mpool.ErrStale) {
				t.Fatalf("the two frees returned %v and %v", mine, theirs)
			}
		}
		ok(t, h.Check())
	})
}
