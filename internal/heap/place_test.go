package heap

import (
	"errors"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/mpool"
)

// fits returns how many buffers h grants, and frees them.
func fits(t *testing.T, h *Heap, size, align int) int {
	t.Helper()
	var held []mpool.Buffer
	for {
		b, err := h.Alloc(size, align)
		if errors.Is(err, mpool.ErrNoMemory) {
			break
		}
		ok(t, err)
		held = append(held, b)
	}
	ok(t, h.Check())
	for _, b := range held {
		ok(t, h.Free(b))
	}
	return len(held)
}

func TestAFreedBufferCostsAnEmptyPoolNoRoom(t *testing.T) {
	sizes := []int{1000, 40 << 10, 128 << 10, 192 << 10, 256 << 10, 300_000, 512 << 10, 640 << 10, 1 << 20, 1900 << 10}
	for _, capacity := range []int{2 << 20, 75 * format.UnitSize} {
		for _, size := range sizes[1:] {
			want := fits(t, newPrivate(t, capacity, true), size, 0)
			for _, earlier := range sizes {
				h := newPrivate(t, capacity, true)
				ok(t, h.Free(must(h.Alloc(earlier, 0))))
				if got := fits(t, h, size, 0); got != want {
					t.Errorf("after one buffer of %d, a pool of %d holds %d of %d, not %d", earlier, capacity, got, size, want)
				}
			}
		}
	}
}

// scramble makes random calls with sizes that are not near avoid, and leaves h empty.
func scramble(t *testing.T, h *Heap, random *rand.Rand, avoid int) {
	t.Helper()
	var live []mpool.Buffer
	for range random.IntN(60) {
		size := 1 + random.IntN(1<<(10+random.IntN(12)))
		switch op := random.IntN(20); {
		case op == 0:
			ok(t, h.Trim())
		case op < 8 && len(live) > 0:
			i := random.IntN(len(live))
			ok(t, h.Free(live[i]))
			live = append(live[:i], live[i+1:]...)
		case size < avoid*3/4 || size > avoid*5/4:
			if b, err := h.Alloc(size, 0); !errors.Is(err, mpool.ErrNoMemory) {
				ok(t, err)
				live = append(live, b)
			}
		}
	}
	for _, b := range live {
		ok(t, h.Free(b))
	}
}

func TestAnEmptyPoolHoldsAsMuchAsANewOneWhateverOtherSizesItHeld(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 1))
		capacity, size, align := (32+random.IntN(100))*format.UnitSize, (1+random.IntN(32))*format.UnitSize/2, 0
		if seed%5 == 0 {
			size, align = (2+random.IntN(8))*2*format.UnitSize, 2*format.UnitSize
		}
		want := fits(t, newPrivate(t, capacity, true), size, align)
		h := newPrivate(t, capacity, true)
		scramble(t, h, random, size)
		if got := fits(t, h, size, align); got < want {
			t.Errorf("seed %d: a pool of %d holds %d buffers of %d, not %d", seed, capacity, got, size, want)
		}
	}
}

func TestTrimForgetsThePlacesOfFreedBlocks(t *testing.T) {
	h := newPrivate(t, 2<<20, true)
	small, frame := must(h.Alloc(1000, 0)), must(h.Alloc(256<<10, 0))
	ok(t, errors.Join(h.Free(small), h.Free(frame), h.Trim()))
	if got := fits(t, h, 256<<10, 0); got != 8 {
		t.Errorf("the pool holds %d buffers, not 8", got)
	}
}

func TestALongSpanTakesThePlaceOfAShortEmptyOne(t *testing.T) {
	h := newPrivate(t, 64<<20, true)
	ok(t, h.Free(must(h.Alloc(1<<20, 0))))
	must(h.Alloc(20<<20, 0))
	must(h.Alloc(44<<20, 0))
}

func TestSizesThatTakeTurnsStopRetiringEachOthersSpans(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	h := newPrivate(t, 64<<20, true)
	sizes := []int{1000, 128 << 10, 192 << 10, 256 << 10, 640 << 10, 1 << 20}
	releases := func() uint64 {
		for range sizes {
			for _, size := range sizes {
				ok(t, h.Free(must(h.Alloc(size, 0))))
			}
		}
		return h.allRegions()[0].Header.Releases.Load()
	}
	if settled, later := releases(), releases(); later != settled {
		t.Errorf("%d more spans were retired", later-settled)
	}
}

func TestBackedPagesOffTheGridServeWhenThereAreNoOthers(t *testing.T) {
	h := newPrivate(t, 2<<20, true)
	must(h.Alloc(1000, 0)) // keeps the region mapped
	ok(t, h.Free(must(h.Alloc(9*format.UnitSize, 0))))
	denyPages(h)
	if got := fits(t, h, 7*format.UnitSize, 0); got != 1 {
		t.Errorf("nine backed units hold %d buffers of seven", got)
	}
}

func TestABulkyBlockDoesNotSkipALongerEmptySpan(t *testing.T) {
	h := newPrivate(t, 64<<20, true)
	ok(t, h.Free(must(h.Alloc(64<<20, 0)))) // so that every page is committed, as in a shared pool
	ok(t, h.Free(must(h.Alloc(12<<20, 0))))
	first := must(h.Alloc(10<<20, 0))
	ok(t, errors.Join(h.Free(must(h.Alloc(40<<20, 0))), h.Free(first)))
}
