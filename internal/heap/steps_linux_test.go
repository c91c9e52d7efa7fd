package heap

import (
	"errors"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"
	"time"
	"unsafe"
	"weak"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

func TestTrimLetsAWaitingAllocInAfterEachShortRun(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const size = 32 << 20
	for _, h := range []*Heap{newPrivate(t, size, true), onlyPeer(t, size).Heap} {
		ok(t, h.Free(must(h.Alloc(size, 0))))
		h.sweepInSteps()
		r, release, runs, servedAfter := h.allRegions()[0], h.Release, 0, make(chan int, 1)
		h.Release = func(region core.Region, offset, bytes int) error {
			if claimed := r.Used.Count(0, r.NumUnits()) << format.UnitShift; claimed > size/16+format.UnitSize {
				t.Errorf("Trim keeps %d bytes at once", claimed)
			}
			if runs++; runs == 1 {
				go func() {
					b := must(h.Alloc(64, 0))
					servedAfter <- r.Backed.Count(0, r.NumUnits()) << format.UnitShift
					_ = h.Free(b)
					close(servedAfter)
				}()
				for h.contenders.Load() == 0 {
					runtime.Gosched()
				}
			}
			return release(region, offset, bytes)
		}
		_, err := h.releaseVacant()
		ok(t, err)
		if left := <-servedAfter; left < size/2 {
			t.Errorf("the Alloc was served when Trim had only %d bytes left", left)
		}
		<-servedAfter
	}
}

// duringWalk is a supply that calls a function in the middle of StatsOf.
type duringWalk struct {
	supply
	call func()
}

func (d duringWalk) metadataBytes() (int, error) {
	d.call()
	return d.supply.metadataBytes()
}

func TestThePoolGrowsAndIsTrimmedDuringStatsOf(t *testing.T) {
	h := newPrivate(t, 0, true)
	ok(t, h.Free(must(h.Alloc(64, 0))))
	first := h.allRegions()[0]
	h.supply = duringWalk{h.supply, func() {
		if !h.mu.TryLock() {
			t.Fatal("StatsOf holds the heap's mutex")
		}
		h.mu.Unlock()
		ok(t, errors.Join(h.Free(must(h.Alloc(8<<20, 0))), h.Trim()))
		if live, _ := first.CountBlocks(); !first.Gone() || live.Buffers != 0 { // this faults if the metadata has gone
			t.Errorf("the first region has %d buffers, or was not retired", live.Buffers)
		}
	}}
	must(h.Stats())
}

// afterWork is peers that call a function at the end of each change to spans.
type afterWork struct {
	peers
	call func()
}

func (a afterWork) EndWork() { a.call() }

func TestFinalizeWaitsForABufferThatIsSlidingDown(t *testing.T) {
	const size = 4 << 20
	h := newPrivate(t, size+size/4, true)
	below, b := must(h.Alloc(size/4, 0)), must(h.Alloc(size, 0))
	b.Bytes()[size-1] = 1 // this lies past the end of the buffer once it has slid
	ok(t, h.Free(below))
	finalized := make(chan error, 1)
	h.peers = afterWork{h.peers, func() {
		if _, open := spanOf(raw.OpenBuffer(b)); open {
			return
		}
		h.mu.Unlock() // as if Realloc were descheduled just before it copies
		defer h.mu.Lock()
		go func() { finalized <- h.Finalize() }()
		time.Sleep(50 * time.Millisecond)
	}}
	b = must(h.Realloc(b, size+1))
	if err := <-finalized; !errors.Is(err, mpool.ErrLeak) || b.Bytes()[size-1] != 1 {
		t.Errorf("Finalize returned %v, and the last byte is %d", err, b.Bytes()[size-1])
	}
}

func TestMetadataStaysMappedWhileAPinsEndIsFreeingABlock(t *testing.T) {
	h := newPrivate(t, 0, true)
	ok(t, h.Free(must(h.Alloc(64, 0))))
	r, trimmed := h.allRegions()[0], make(chan error)
	h.withheld.mu.Lock() // as freeWhenUnpinned has it, just after the block has become free
	go func() { trimmed <- h.Trim() }()
	select {
	case err := <-trimmed:
		h.withheld.mu.Unlock()
		t.Fatalf("Trim unmapped the metadata, and returned %v", err)
	case <-time.After(50 * time.Millisecond):
	}
	r.Dirty.Add(0)
	h.withheld.mu.Unlock()
	ok(t, <-trimmed)
}

func worldStops() (n uint64) {
	sample := []metrics.Sample{{Name: "/sched/pauses/total/other:seconds"}}
	metrics.Read(sample)
	for _, count := range sample[0].Value.Float64Histogram().Counts {
		n += count
	}
	return n
}

func TestAGrowingPoolDoesNotKeepStoppingTheWorld(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // see proc.Barrier
	for _, paged := range []bool{true, false} {
		h := newPrivate(t, 0, paged)
		before := worldStops()
		for size := 1 << 20; size < 1<<30; size += size / 4 {
			ok(t, h.Free(must(h.Alloc(size, 0))))
		}
		if stops := worldStops() - before; stops > 0 {
			t.Errorf("the world stopped %d times", stops)
		}
	}
}

func TestARetiredRegionStaysForAsLongAsHintsLeadToIt(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	h := newPrivate(t, 0, true)
	h.cached = 0
	ok(t, h.Free(must(h.Alloc(format.UnitSize, 0))))
	first := weak.Make(h.allRegions()[0])
	ok(t, h.Free(must(h.Alloc(8<<20, 0))))
	debug.FreeOSMemory()
	if r := first.Value(); r == nil || !r.Gone() {
		t.Fatal("the first region was collected, or was not retired")
	}
	if b := must(h.Alloc(format.UnitSize, 0)); regionOf(raw.OpenBuffer(b)).Gone() || h.Free(b) != nil {
		t.Fatal("a hint led to a block of the retired region")
	}
	ok(t, h.Trim())
	if runtime.GC(); first.Value() != nil {
		t.Error("the region outlived Trim")
	}
}

func TestEveryRegionIsFoundByAddress(t *testing.T) {
	h := newPrivate(t, 0, false)
	var held []mpool.Buffer
	for range 1000 {
		held = append(held, must(h.Alloc(100_000, 0)))
	}
	indexed := 0
	for _, r := range h.allRegions() {
		for _, offset := range []int{0, r.Size() / 2, r.Size() - 1} {
			if found, at := h.regionAt(uintptr(unsafe.Add(r.base, offset))); found != r || at != offset {
				t.Fatalf("offset %d of a region was not found", offset)
			}
		}
		if found, _ := h.regionAt(uintptr(r.base) + uintptr(r.Size())); found == r {
			t.Fatal("an address past a region was found in it")
		}
		if *h.index.Load().slot(uintptr(r.base)) == r {
			indexed++
		}
	}
	if n := len(h.allRegions()); n < 8 || indexed < n/2 {
		t.Errorf("%d of %d regions are found without a search", indexed, n)
	}
	for _, b := range held {
		ok(t, h.FreeSlice(b.Bytes()))
	}
}
