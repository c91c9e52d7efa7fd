package heap

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"
	"unsafe"

	"github.com/mcapool/mcapool/internal/pins"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// pages is a Supply of ordinary memory.
type pages struct{ paged bool }

func (pages) Grain() int    { return UnitSize }
func (p pages) Paged() bool { return p.paged }

func (p pages) Map(size int) (Memory, error) {
	data, err := sys.MapPrivate(size, MaxAlign)
	return Memory{Data: data, PageSize: sys.PageSize, Paged: p.paged, Backing: backing(data)}, err
}

type backing []byte

func (backing) Commit(int, int) error  { return nil }
func (backing) Registered() bool       { return false }
func (backing) Path() (string, error)  { return "", ErrNoFile }
func (b backing) Unmap() error         { return sys.Unmap(b) }
func (backing) Abandon([][]byte) error { return nil }

func (b backing) Release(offset, size int) (bool, error) {
	return true, sys.Discard(b[offset:][:size])
}

func private(t *testing.T, capacity int, paged bool) *Heap {
	t.Helper()
	h := NewPrivate(pages{paged}, Limits{capacity, "the size"}, pins.NewTable(nil, pins.Limits{}))
	t.Cleanup(func() {
		if err := errors.Join(h.pins.Close(ErrClosed), Close(h)); err != nil && !errors.Is(err, mpool.ErrLeak) {
			t.Error(err)
		}
	})
	return h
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

func TestTheFormatHasItsDocumentedSizes(t *testing.T) {
	var h header
	got := []uintptr{
		unsafe.Offsetof(h.phase), unsafe.Offsetof(h.bell), unsafe.Offsetof(h.releases), unsafe.Offsetof(h.slotsUsed),
		unsafe.Offsetof(h.offers), unsafe.Offsetof(h.slots), unsafe.Sizeof(h), unsafe.Sizeof(entry{}), unsafe.Sizeof(record{}),
	}
	for i, want := range []uintptr{64, 128, 192, 256, 320, 4096, 36864, 16, 96} {
		if got[i] != want {
			t.Errorf("figure %d is %d, want %d", i, got[i], want)
		}
	}
}

func TestAClassHoldsItsSizesAndWastesAtMostAnEighth(t *testing.T) {
	previous := 0
	for c := class(1); c < exactClass; c++ {
		if classOf(previous+1) != c || classOf(c.size()) != c {
			t.Fatalf("class %d should hold %d to %d", c, previous+1, c.size())
		}
		if previous >= 512 && c.size()-previous > previous/8 {
			t.Errorf("class %d of %d follows one of %d", c, c.size(), previous)
		}
		if !c.whole() && classes[c].units > maxSmallSpan || classes[c].table != largeTable && classes[c].units != 1 {
			t.Errorf("class %d has spans of %d units", c, classes[c].units)
		}
		previous = c.size()
	}
	if previous != maxClassSize {
		t.Errorf("the last class has %d bytes", previous)
	}
}

func TestEachBlockOfASpanHasAnEntryOfItsOwnWithinTheSpan(t *testing.T) {
	size, _ := MetadataSize(maxClassSize + UnitSize)
	r := newRegion(make([]byte, size), maxClassSize+UnitSize)
	for c := class(1); c < exactClass; c++ {
		s := span{r, 1, unitWord(0).then(unitOpen, 0, c, int(classes[c].units))}
		x := r.indexes[c]
		next := uintptr(x.table) + uintptr(x.perUnit)
		end := next + uintptr(s.units())*uintptr(x.perUnit)
		for offset, e := range s.blocks() {
			if at := uintptr(unsafe.Pointer(e)); at < next || at >= end {
				t.Fatalf("class %d: the entry for offset %d is out of place", c, offset)
			}
			next = uintptr(unsafe.Pointer(e)) + unsafe.Sizeof(*e)
		}
	}
}

func TestInvariantsHoldThroughRandomCalls(t *testing.T) {
	for seed := range uint64(6) {
		const capacity = 16 << 20
		h, random := private(t, capacity, seed%2 == 0), rand.New(rand.NewPCG(seed, 0))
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
				ok(t, Check(h))
			}
		}
		for _, b := range live {
			ok(t, h.Free(b))
		}
		ok(t, h.Free(must(h.Alloc(capacity, 0))))
	}
}

func TestCheckFindsDamage(t *testing.T) {
	for name, damage := range map[string]func(r *region, s span){
		"a lost tail":       func(r *region, s span) { r.units[s.head+1].store(0) },
		"an orphan tail":    func(r *region, _ span) { r.units[40].store(uint64(unitWord(0).then(unitTail, 0, 0, 3))) },
		"an absent holder":  func(r *region, s span) { r.entry(s.class(), 0).word.set(5 << peerShift) },
		"a closed block":    func(r *region, s span) { r.entry(s.class(), 0).word.clear(stateMask) },
		"a stuck used bit":  func(r *region, _ span) { r.used.set(40) },
		"a missing record":  func(r *region, s span) { r.entry(s.class(), 0).word.set(uint64(blockShared)) },
		"uncommitted pages": func(r *region, s span) { r.backed.clear(s.head) },
	} {
		h := private(t, 4<<20, true)
		must(h.Alloc(1<<20, 0))
		ok(t, Check(h))
		damage(h.shared(), h.shared().spanFrom(0))
		if err := Check(h); !errors.Is(err, mpool.ErrCorrupt) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAllocAndFreeMakeNoGoAllocation(t *testing.T) {
	h := private(t, 0, true)
	for _, size := range []int{1, 4096, 1 << 20, maxClassSize + 1} {
		if n := testing.AllocsPerRun(200, func() { ok(t, h.Free(must(h.Alloc(size, 0)))) }); n != 0 {
			t.Errorf("%d bytes: %v Go allocations", size, n)
		}
	}
}

func TestFreedMemoryIsReusedBeforeAnUnlimitedHeapGrows(t *testing.T) {
	const live = 32 << 20
	h := private(t, 0, true)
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
	h := private(t, 64<<20, true)
	large := must(h.Alloc(40<<20, 0))
	must(h.Alloc(64, 0))
	ok(t, h.Free(large))
	must(h.Alloc(63<<20, 0))
}

func TestASmallBufferTakesALargerBlockRatherThanBeRefused(t *testing.T) {
	h := private(t, UnitSize, true)
	must(h.Alloc(1024, 0))
	if b := must(h.Alloc(10, 128)); len(b.Bytes()) != 10 || b.Addr()%128 != 0 {
		t.Fatalf("got %d bytes at %#x", len(b.Bytes()), b.Addr())
	}
}

func TestALargeBlockGrowsAndShrinksInPlace(t *testing.T) {
	h := private(t, 8<<20, true)
	b := must(h.Alloc(1<<20, 0))
	ok(t, h.Free(must(h.Alloc(1<<20, 0)))) // a cached neighbour
	for _, size := range []int{3 << 20, 8<<20 - 1, 100} {
		resized := must(h.Realloc(b, size))
		if resized.Addr() != b.Addr() {
			t.Fatalf("the buffer moved for %d bytes", size)
		}
		b = resized
		ok(t, Check(h))
	}
	must(h.Alloc(8<<20-UnitSize, 0))
}

func TestEverLargerRequestsDoNotPileUpRegions(t *testing.T) {
	for _, paged := range []bool{true, false} {
		h := private(t, 0, paged)
		for size := 300 << 20; size < 1500<<20; size += 50 << 20 {
			ok(t, h.Free(must(h.Alloc(size, 0))))
			if committed := must(h.Stats()).CommittedBytes; committed > int64(size) {
				t.Fatalf("%d bytes committed after one buffer of %d", committed, size)
			}
		}
	}
}

func TestDecayReleasesOnlyWhatStayedUnusedForAPeriod(t *testing.T) {
	h := private(t, 0, true)
	kept, reused, unused := must(h.Alloc(4<<20, 0)), must(h.Alloc(8<<20, 0)), must(h.Alloc(16<<20, 0))
	kept.Bytes()[0] = 1
	ok(t, errors.Join(h.Free(reused), h.Free(unused)))
	for _, want := range []int64{28 << 20, 12 << 20, 12 << 20} {
		h.runDecay()
		if got := must(h.Stats()).CommittedBytes; got != want || kept.Bytes()[0] != 1 {
			t.Fatalf("%d bytes are committed, want %d", got, want)
		}
		ok(t, h.Free(must(h.Alloc(8<<20, 0))))
		ok(t, Check(h))
	}
}

func TestDecayRunsByItself(t *testing.T) {
	h := private(t, 0, true)
	SetDecay(h, time.Millisecond)
	ok(t, h.Free(must(h.Alloc(32<<20, 0))))
	for deadline := time.Now().Add(time.Minute); must(h.Stats()).CommittedBytes > 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the pages were never released")
		}
	}
}

func TestAStaleBufferStaysStaleWhenItsEntryIsReleased(t *testing.T) {
	h := private(t, 4<<20, true)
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
