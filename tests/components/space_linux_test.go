package components

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/internal/testenv/pages"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/sm"
)

func withAnon(t *testing.T, options anon.Options, body func(room)) {
	t.Helper()
	p := must(anon.Open(options))
	defer func() { testenv.Must(t, p.Finalize()) }()
	body(room{t, p})
}

// limitAddressSpace is ulimit -v, with that many bytes left, until the function that it returns is called.
func limitAddressSpace(t *testing.T, left int) (lift func()) {
	t.Helper()
	var was unix.Rlimit
	testenv.Must(t, unix.Getrlimit(unix.RLIMIT_AS, &was))
	testenv.Must(t, unix.Setrlimit(unix.RLIMIT_AS, &unix.Rlimit{Cur: uint64(pages.Status(t, "VmSize") + left), Max: was.Max}))
	return func() { testenv.Must(t, unix.Setrlimit(unix.RLIMIT_AS, &was)) }
}

// warmRuntime has the runtime map the threads and the heap that a test will need.
func warmRuntime() {
	var started, ended sync.WaitGroup
	threads := runtime.GOMAXPROCS(2) + 6
	started.Add(threads)
	for range threads {
		ended.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			started.Done()
			started.Wait()
		})
	}
	ended.Wait()
	runtime.KeepAlive(make([]byte, 32*mib))
	runtime.GC()
}

var privatePools = map[string]anon.Options{
	"unlimited": {},
	"capped":    {Size: 4 << 30},
	"direct":    {Pool: base.Options{Allocator: base.Direct}},
}

func TestTheFirstBufferMapsLittle(t *testing.T) {
	testenv.InOwnProcess(t, func() {
		warmRuntime()
		before := pages.Status(t, "VmSize")
		withAnon(t, anon.Options{}, func(r room) {
			defer r.free(r.alloc(64))
			if mapped := pages.Status(t, "VmSize") - before; mapped > 4*mib {
				t.Errorf("64 B mapped %d bytes", mapped)
			}
		})
	})
}

func TestUnderMlockallTheFirstBufferMakesLittleResident(t *testing.T) {
	testenv.Root(t) // the runtime's own mappings would exceed an ordinary memlock limit
	testenv.InOwnProcess(t, func() {
		warmRuntime()
		testenv.Must(t, unix.Mlockall(unix.MCL_FUTURE))
		for name, options := range privatePools {
			before := pages.Status(t, "VmLck")
			withAnon(t, options, func(r room) {
				defer r.free(r.alloc(64))
				if locked := pages.Status(t, "VmLck") - before; locked > 4*mib {
					t.Errorf("%s: 64 B locked %d bytes", name, locked)
				}
			})
		}
	})
}

// fillUntilRefused returns the buffers that r gives to one series of requests, and their total size.
func fillUntilRefused(r room) (held []mpool.Buffer, total int) {
	for random := rand.New(rand.NewPCG(1, 2)); ; {
		size := 64 << random.IntN(min(1+len(held), 16))
		b, err := r.Alloc(size, 0)
		if err != nil {
			testenv.WantError(r.T, err, mpool.ErrNoMemory, "ulimit -v")
			return held, total
		}
		held, total = append(held, b), total+size
	}
}

func TestALargerAddressSpaceLimitServesNoLessAndLeavesTheRuntimeRoom(t *testing.T) {
	testenv.InOwnProcess(t, func() {
		warmRuntime()
		for name, options := range privatePools {
			least := 64
			for _, left := range []int{16 * mib, 40 * mib, 100 * mib, 300 * mib, 600 * mib, 1200 * mib, 1350 * mib, 1500 * mib, 3000 * mib} {
				lift := limitAddressSpace(t, left)
				withAnon(t, options, func(r room) {
					held, total := fillUntilRefused(r)
					if total < max(least, (left-300*mib)/2) {
						t.Errorf("%s: %d MiB left served %d bytes, and less served %d", name, left/mib, total, least)
					}
					least = total
					testenv.Must(t, sys.Unmap(must(sys.MapPrivate(min(left/2, 200*mib), sys.PageSize))))
					r.free(held...)
				})
				lift()
			}
		}
	})
}

func TestSmallBlocksDoNotSplitTheRoomOfACappedPoolOfSeveralRegions(t *testing.T) {
	scenarios := func(pool base.Options) {
		options := anon.Options{Size: 64 * mib, Pool: pool}
		withAnon(t, options, func(r room) {
			r.free(r.alloc(32 * mib))
			r.free(r.alloc(64), r.alloc(60*mib))
		})
		withAnon(t, options, func(r room) {
			large, small := r.alloc(32*mib), r.alloc(64)
			r.free(large)
			r.free(small, r.alloc(60*mib))
		})
		withAnon(t, options, func(r room) { // the large regions have all the room
			r.free(r.alloc(32*mib), r.alloc(32*mib))
			r.free(r.alloc(64), r.alloc(60*mib))
		})
		withAnon(t, options, func(r room) { // a region that is in use takes what nothing else will
			r.free(r.alloc(32*mib), r.realloc(r.alloc(32*mib), 20*mib), r.alloc(64))
		})
	}
	t.Run("pinned", func(t *testing.T) {
		testenv.Root(t) // for the memlock limit
		scenarios(base.Options{Registrar: base.Mlock()})
	})
	t.Run("ulimit", func(t *testing.T) {
		testenv.InOwnProcess(t, func() {
			limitAddressSpace(t, 8<<30)
			scenarios(base.Options{})
		})
	})
}

func TestStatsHasTheMetadataThatSmallBlocksTake(t *testing.T) {
	const size = 8 * mib
	eachRoom(t, size, func(r room) {
		metadata := func() int { return int(must(mpool.StatsOf(r.Mpool)).MetadataBytes) }
		empty, held := metadata(), []mpool.Buffer{}
		for range size / 64 {
			held = append(held, r.alloc(64))
		}
		if more := metadata() - empty; empty > size/16 || more < size/4 || more > size*3/8 {
			r.Errorf("the metadata is %d bytes when empty, and %d more when full", empty, more)
		}
		r.free(held...)
	})
}

func goHeap() int {
	debug.FreeOSMemory()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAnIdlePoolTakesLittleGoHeapAndADroppedOneNone(t *testing.T) {
	testenv.InOwnProcess(t, func() {
		const count = 200
		warmRuntime()
		heap, mapped := goHeap(), pages.Status(t, "VmSize")
		var pools []mpool.Mpool
		for i := range count {
			r := room{t, must(anon.Open(anon.Options{ReleaseAfter: time.Hour}))}
			if r.free(r.alloc(64)); i%10 == 0 {
				r.free(r.alloc(16 * mib)) // this starts a timer
			}
			pools = append(pools, r.Mpool)
		}
		if each := (goHeap() - heap) / count; each > 32*kib {
			t.Errorf("an idle pool takes %d bytes", each)
		}
		runtime.KeepAlive(pools)
		for deadline := time.Now().Add(20 * time.Second); goHeap()-heap > count*256 || pages.Status(t, "VmSize")-mapped > 16*mib; {
			if time.Now().After(deadline) {
				t.Fatalf("dropped pools keep %d bytes of Go heap and %d mapped", goHeap()-heap, pages.Status(t, "VmSize")-mapped)
			}
		}
	})
}

func TestASliceOutlivesItsDroppedPool(t *testing.T) {
	r := room{t, must(anon.Open(anon.Options{Size: 4 * mib}))}
	kept, freed := r.alloc(100).Bytes(), r.alloc(mib)
	unused := freed.Bytes()
	kept[0], unused[0] = 1, 1
	r.free(freed)
	for deadline := time.Now().Add(20 * time.Second); must(sys.Resident(unused)) > 0; runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatal("the free pages of a dropped pool stay")
		}
	}
	if kept[0] != 1 {
		t.Error("the slice has lost its contents")
	}
}

// awaitKhugepaged returns once the kernel has looked at all memory for huge pages to make.
func awaitKhugepaged(t *testing.T) {
	t.Helper()
	const dir = "/sys/kernel/mm/transparent_hugepage/khugepaged/"
	was := must(os.ReadFile(dir + "scan_sleep_millisecs"))
	testenv.Must(t, os.WriteFile(dir+"scan_sleep_millisecs", []byte("1"), 0))
	defer func() { testenv.Must(t, os.WriteFile(dir+"scan_sleep_millisecs", was, 0)) }()
	scans := func() (n int) {
		must(fmt.Sscan(string(must(os.ReadFile(dir+"full_scans"))), &n))
		return n
	}
	for first := scans(); scans() < first+3; {
		time.Sleep(10 * time.Millisecond)
	}
}

func TestGuestReleasedPagesStayReleased(t *testing.T) {
	pages.InGuest(t)
	const size, block = 64 * mib, 64 * kib
	huge := t.TempDir()
	testenv.Must(t, unix.Mount("tmpfs", huge, "tmpfs", 0, "huge=always,mode=700"))
	defer func() { testenv.Must(t, unix.Unmount(huge, 0)) }()
	for name, c := range map[string]struct {
		pool      mpool.Mpool
		keepEvery int
	}{
		"anon":   {must(anon.Open(anon.Options{})), 32},
		"capped": {must(anon.Open(anon.Options{Size: size})), 32},
		"sm":     {must(sm.Open(sm.Options{Dir: huge, Size: size})), 128}, // it releases only whole huge pages
	} {
		// The kernel does fill in a hole that nothing protects.
		control := must(sys.MapPrivate(pages.Huge, pages.Huge))
		control[0] = 1
		testenv.Must(t, sys.Discard(control[block:]))

		r := room{t, c.pool}
		var kept, freed []mpool.Buffer
		for i := range size / block {
			b := r.alloc(block)
			if clear(b.Bytes()); i%c.keepEvery == 0 {
				kept = append(kept, b)
			} else {
				freed = append(freed, b)
			}
		}
		r.free(freed...)
		testenv.Must(t, mpool.Trim(c.pool))
		awaitKhugepaged(t)

		resident := len(kept) * block
		for _, b := range freed {
			bytes, err := sys.Resident(b.Bytes())
			if resident += bytes; !errors.Is(err, unix.ENOMEM) { // which means that the region has gone
				testenv.Must(t, err)
			}
		}
		committed := int(must(mpool.StatsOf(c.pool)).CommittedBytes)
		t.Logf("%s: %d KiB are resident, and %d KiB committed", name, resident/kib, committed/kib)
		if resident > committed || committed > size/4 || must(sys.Resident(control)) != pages.Huge {
			t.Errorf("%s: want a quarter at most, all of it counted; the control has %d bytes", name, must(sys.Resident(control)))
		}
		r.free(kept...)
		testenv.Must(t, errors.Join(c.pool.Finalize(), sys.Unmap(control)))
	}
}
