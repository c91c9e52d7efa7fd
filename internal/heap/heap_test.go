package heap

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// configOf returns ordinary memory, as package base would.
func configOf(capacity int, paged bool) core.Config {
	c := core.Config{
		Limits: core.Limits{Capacity: capacity, Parameter: "the size"}, PageSize: sys.PageSize,
		Map: func(size, align int) (core.Region, error) {
			mem, err := sys.MapPrivate(size, align)
			return core.Region{Bytes: mem}, err
		},
		Unmap: func(r core.Region) error { return sys.Unmap(r.Bytes) },
	}
	if paged {
		c.Commit = func(core.Region, int, int) error { return nil }
		c.Release = func(r core.Region, offset, size int) error { return sys.Discard(r.Bytes[offset:][:size]) }
	}
	return c
}

func newPrivate(t *testing.T, capacity int, paged bool) *Heap {
	t.Helper()
	h := must(core.New(configOf(capacity, paged), func(p *core.Pool) (*Heap, error) { return NewPrivate(p, 0), nil }))
	t.Cleanup(func() {
		if err := h.Finalize(); err != nil && !errors.Is(err, mpool.ErrLeak) {
			t.Error(err)
		}
	})
	return h
}

// denyPages makes the source commit and release nothing more.
func denyPages(h *Heap) {
	h.Commit = func(core.Region, int, int) error { return mpool.ErrNoMemory }
	h.Release = func(core.Region, int, int) error { return core.ErrPagesKept }
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestInvariantsHoldThroughRandomCalls(t *testing.T) {
	for seed := range uint64(6) {
		const capacity = 16 << 20
		h, random := newPrivate(t, capacity, seed%2 == 0), rand.New(rand.NewPCG(seed, 0))
		var live []mpool.Buffer
		for step := range 3000 {
			var err error
			size := 1 + random.IntN(1<<random.IntN(23))
			switch op, i := random.IntN(100), random.IntN(len(live)+1); {
			case op == 0:
				err = h.Trim()
			case op < 50 || i == len(live):
				var b mpool.Buffer
				if b, err = h.Alloc(size, 1<<random.IntN(22)>>random.IntN(22)); err == nil {
					live = append(live, b)
				}
			case op < 65:
				var b mpool.Buffer
				if b, err = h.Realloc(live[i], size); err == nil {
					live[i] = b
				}
			default:
				err = h.Free(live[i])
				live = append(live[:i], live[i+1:]...)
			}
			if err != nil && !errors.Is(err, mpool.ErrNoMemory) {
				t.Fatalf("seed %d, step %d: %v", seed, step, err)
			}
			if step%10 == 0 {
				ok(t, h.Check())
			}
		}
		for _, b := range live {
			ok(t, h.Free(b))
		}
		ok(t, h.Free(must(h.Alloc(capacity, 0))))
	}
}

func TestCheckFindsDamage(t *testing.T) {
	for name, damage := range map[string]func(r *region, s format.Span){
		"a lost tail": func(r *region, s format.Span) { r.Units[s.Head+1].Store(0) },
		"an orphan tail": func(r *region, _ format.Span) {
			r.Units[40].Store(uint64(format.UnitWord(0).Then(format.UnitTail, 0, 0, 3)))
		},
		"an absent holder":  func(r *region, s format.Span) { r.Entry(s.Class(), 0).Word.Set(uint64(format.HeldBy(5))) },
		"a closed block":    func(r *region, s format.Span) { r.Entry(s.Class(), 0).Word.Clear(uint64(format.BlockImport)) },
		"a stuck used bit":  func(r *region, _ format.Span) { r.Used.Set(40) },
		"a missing record":  func(r *region, s format.Span) { r.Entry(s.Class(), 0).Word.Set(uint64(format.BlockShared)) },
		"uncommitted pages": func(r *region, s format.Span) { r.Backed.Clear(s.Head) },
	} {
		h := newPrivate(t, 4<<20, true)
		must(h.Alloc(1<<20, 0))
		ok(t, h.Check())
		damage(h.allRegions()[0], h.allRegions()[0].SpanFrom(0))
		if err := h.Check(); !errors.Is(err, mpool.ErrCorrupt) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAllocAndFreeMakeNoGoAllocation(t *testing.T) {
	h := newPrivate(t, 0, true)
	for _, size := range []int{1, 4096, 1 << 20, format.MaxClassSize + 1} {
		if n := testing.AllocsPerRun(200, func() { ok(t, h.Free(must(h.Alloc(size, 0)))) }); n != 0 {
			t.Errorf("%d bytes: %v Go allocations", size, n)
		}
	}
}

func TestFreedMemoryIsReusedBeforeAnUnlimitedHeapGrows(t *testing.T) {
	const live = 32 << 20
	h := newPrivate(t, 0, true)
	for _, size := range []int{256, 1 << 20, 5000, 100 << 10, 256} {
		var buffers []mpool.Buffer
		for range live / size {
			buffers = append(buffers, must(h.Alloc(size, 0)))
		}
		if committed := must(h.Stats()).CommittedBytes; committed > live*5/4 {
			t.Fatalf("%d bytes committed for buffers of %d", committed, size)
		}
		for _, b := range buffers {
			ok(t, h.Free(b))
		}
	}
}

func TestSmallSpansDoNotSplitTheRoomForLargeBlocks(t *testing.T) {
	h := newPrivate(t, 64<<20, true)
	large := must(h.Alloc(40<<20, 0))
	must(h.Alloc(64, 0))
	ok(t, h.Free(large))
	must(h.Alloc(63<<20, 0))
}

func TestASmallBufferTakesALargerBlockRatherThanBeRefused(t *testing.T) {
	h := newPrivate(t, format.UnitSize, true)
	must(h.Alloc(1024, 0))
	if b := must(h.Alloc(10, 128)); len(b.Bytes()) != 10 || b.Addr()%128 != 0 {
		t.Fatalf("got %d bytes at %#x", len(b.Bytes()), b.Addr())
	}
}

func TestALargeBlockGrowsAndShrinksInPlace(t *testing.T) {
	h := newPrivate(t, 8<<20, true)
	b := must(h.Alloc(1<<20, 0))
	ok(t, h.Free(must(h.Alloc(1<<20, 0)))) // a cached neighbour
	for _, size := range []int{3 << 20, 8<<20 - 1, 40 << 10} {
		resized := must(h.Realloc(b, size))
		if resized.Addr() != b.Addr() {
			t.Fatalf("the buffer moved for %d bytes", size)
		}
		b = resized
		ok(t, h.Check())
	}
	must(h.Alloc(8<<20-format.UnitSize, 0))
}

func TestEverLargerRequestsDoNotPileUpRegions(t *testing.T) {
	for _, paged := range []bool{true, false} {
		h := newPrivate(t, 0, paged)
		for size := 300 << 20; size < 1500<<20; size += 50 << 20 {
			ok(t, h.Free(must(h.Alloc(size, 0))))
			if committed := must(h.Stats()).CommittedBytes; committed > int64(size) {
				t.Fatalf("%d bytes committed after one buffer of %d", committed, size)
			}
		}
	}
}

func TestDecayReleasesOnlyWhatStayedUnusedForAPeriod(t *testing.T) {
	h := newPrivate(t, 0, true)
	kept, reused, unused := must(h.Alloc(4<<20, 0)), must(h.Alloc(8<<20, 0)), must(h.Alloc(16<<20, 0))
	kept.Bytes()[0] = 1
	ok(t, errors.Join(h.Free(reused), h.Free(unused)))
	for _, want := range []int64{28 << 20, 12 << 20, 12 << 20} {
		h.runDecay()
		if got := must(h.Stats()).CommittedBytes; got != want || kept.Bytes()[0] != 1 {
			t.Fatalf("%d bytes are committed, want %d", got, want)
		}
		ok(t, h.Free(must(h.Alloc(8<<20, 0))))
		ok(t, h.Check())
	}
}

func TestDecayRunsByItself(t *testing.T) {
	h := newPrivate(t, 0, true)
	h.decay.period = time.Millisecond
	ok(t, h.Free(must(h.Alloc(32<<20, 0))))
	for deadline := time.Now().Add(time.Minute); must(h.Stats()).CommittedBytes > 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the pages were never released")
		}
	}
}

func TestAStaleBufferStaysStaleWhenItsEntryIsReleased(t *testing.T) {
	h := newPrivate(t, 4<<20, true)
	must(h.Alloc(1<<20, 0)) // keeps the region mapped
	stale := must(h.Alloc(64, 0))
	ok(t, errors.Join(h.Free(stale), h.Trim()))
	if again := must(h.Alloc(64, 0)); again.Addr() != stale.Addr() {
		t.Fatal("the block was not reused")
	}
	if err := h.Free(stale); !errors.Is(err, mpool.ErrStale) {
		t.Fatal(err)
	}
}
