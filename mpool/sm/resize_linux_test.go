package sm_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/mpool/store"
)

func wantCapacity(t *testing.T, pool mpool.Mpool, want int64) {
	t.Helper()
	if got := must(mpool.StatsOf(pool)).CapacityBytes; got != want {
		t.Errorf("the pool has %d bytes, want %d", got, want)
	}
}

func TestResizeServesEveryPeerAndKeepsWhatTheyHold(t *testing.T) {
	const size = 4 << 20
	for _, onDemand := range []bool{false, true} {
		options := sm.Options{Name: "it's", Dir: t.TempDir(), Size: size, OnDemand: onDemand}
		a, b := open(t, options), open(t, options)
		all := must(a.Alloc(size, 0))
		all.Bytes()[size-1] = 7
		handle := must(mpool.Share(a, all))
		_, err := b.Alloc(64, 0)
		testenv.WantError(t, err, mpool.ErrNoMemory, fmt.Sprintf(`mpoolctl resize 'it'\''s' 8MiB --dir %s`, options.Dir))
		_, err = b.Alloc(2*size, 0)
		testenv.WantError(t, err, mpool.ErrTooLarge)

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		time.AfterFunc(5*time.Millisecond, func() {
			if err := sm.Resize(a, 4*size-1); err != nil {
				t.Error(err)
			}
		})
		small, large := must(mpool.AllocContext(ctx, b, 64, 0)), must(b.Alloc(2*size, 0))
		clear(large.Bytes())
		there, again := must(mpool.Import(a, must(mpool.Transfer(b, large)))), must(mpool.Import(b, handle))
		if again.Bytes()[size-1] != 7 {
			t.Error("a buffer has changed")
		}
		wantCapacity(t, b, 4*size)
		if committed := must(mpool.StatsOf(b)).CommittedBytes; (committed == 4*size) == onDemand {
			t.Errorf("with on_demand %v, %d bytes are committed", onDemand, committed)
		}
		testenv.Must(t, errors.Join(a.Free(all), a.Free(there), b.Free(again), b.Free(small)))

		for _, options.Size = range []int{0, size, 2 * size, 4 * size} {
			wantCapacity(t, open(t, options), 4*size)
		}
		options.Size = 8 * size
		_, err = sm.Open(options)
		testenv.WantError(t, err, mpool.ErrInvalid, "mpoolctl resize", "32MiB")
		if report, err := shmfile.Inspect(options.Dir, options.Name, true); err != nil || report.Problems != nil || report.Size != 4*size {
			t.Errorf("the checker sees %d bytes, and says %q, %v", report.Size, report.Problems, err)
		}
	}
}

func TestAResizedPoolHoldsMoreNames(t *testing.T) {
	pool := open(t, sm.Options{Name: "names", Dir: t.TempDir(), Size: 1 << 20})
	names, n := must(store.Open(pool)), 0
	for _, size := range []int{1, 4} {
		testenv.Must(t, sm.Resize(pool, size<<20))
		for err := error(nil); err == nil; n++ {
			b := must(pool.Alloc(1, 0))
			err = errors.Join(names.Put(fmt.Sprint(n), b, nil), pool.Free(b))
		}
		if got := len(must(names.List(""))); got != 896*size {
			t.Errorf("%d MiB hold %d names", size, got)
		}
	}
}

func TestAResizeThatIsRefusedChangesNothing(t *testing.T) {
	testenv.WithPrivateMounts(t, func() {
		const size = 1 << 20
		options := sm.Options{Name: fixtureName, Dir: smallTmpfs(t), Size: size, MaxSize: 1 << 30}
		pool := open(t, options)
		before := must(os.Stat(fixturePath(options.Dir, "data")))
		testenv.WantError(t, sm.Resize(pool, 1<<30+1), mpool.ErrTooLarge, "sm.max_size of 1 GiB")
		testenv.WantError(t, sm.Resize(pool, 1<<30), mpool.ErrNoMemory, "stays at 1 MiB", options.Dir)
		testenv.WantError(t, sm.Resize(pool, size/2), mpool.ErrInvalid, "cannot shrink")
		testenv.WantError(t, sm.Resize(pool, -1), mpool.ErrInvalid)
		testenv.Must(t, sm.Resize(pool, size))

		pinning := options
		pinning.Pool.Registrar = base.Mlock()
		pinned := open(t, pinning)
		testenv.WantError(t, sm.Resize(pool, 2*size), mpool.ErrUnavailable, "registrar")
		testenv.WantError(t, sm.Resize(pinned, 2*size), mpool.ErrUnavailable, "registrar")
		wantCapacity(t, pool, size)
		if after := must(os.Stat(fixturePath(options.Dir, "data"))); after.Size() != before.Size() {
			t.Errorf("the data file has gone from %d to %d bytes", before.Size(), after.Size())
		}
		testenv.Must(t, errors.Join(pinned.Finalize(), sm.Resize(pool, 2*size)))
		if got := must(mpool.StatsOf(open(t, pinning))).PinnedBytes; got != 2*size {
			t.Errorf("a later peer pins %d bytes", got)
		}

		options.MaxSize /= 2
		_, err := sm.Open(options)
		testenv.WantError(t, err, mpool.ErrInvalid, "sm.max_size is 512 MiB", "1 GiB")
		testenv.Must(t, pool.Finalize())
		testenv.WantError(t, sm.Resize(pool, 4*size), mpool.ErrClosed)
	})
	private := must(anon.Open(anon.Options{}))
	testenv.WantError(t, errors.Join(sm.Resize(private, 1), private.Finalize()), errors.ErrUnsupported, "sm component")
}

func TestAMemfdGrowsToSixteenTimesItsSizeByDefault(t *testing.T) {
	pool := open(t, sm.Options{Backing: sm.Memfd, Size: 1 << 20})
	testenv.WantError(t, sm.Resize(pool, 16<<20+1), mpool.ErrTooLarge)
	testenv.Must(t, sm.Resize(pool, 16<<20))
	b := must(pool.Alloc(16<<20, 0))
	clear(b.Bytes())
	testenv.WantError(t, pool.Finalize(), mpool.ErrLeak)
	clear(b.Bytes())
}

// A peer that pins the pool maps only its present size, so anything may lie after it.
func TestAPinnedPoolDoesNotClaimTheAddressesAfterIt(t *testing.T) {
	const size = 1 << 20
	pool := open(t, sm.Options{Backing: sm.Memfd, Size: size, Pool: base.Options{Registrar: base.Mlock()}})
	all := must(pool.Alloc(size, 0))
	after := unsafe.Add(unsafe.Pointer(&all.Bytes()[0]), size)
	page := must(unix.MmapPtr(-1, 0, after, 4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE|unix.MAP_FIXED_NOREPLACE))
	foreign := unsafe.Slice((*byte)(page), 4096)
	_, err := mpool.Lookup(pool, foreign)
	testenv.WantError(t, err, mpool.ErrInvalid)
	testenv.WantError(t, mpool.FreeSlice(pool, foreign), mpool.ErrInvalid)
	testenv.Must(t, errors.Join(pool.Free(all), unix.MunmapPtr(page, 4096)))
}

// Trim has the heap's mutex, so every slow Alloc of the peer would wait with it.
func TestTrimDoesNotWaitForThePeersOwnResize(t *testing.T) {
	options := sm.Options{Name: fixtureName, Dir: t.TempDir(), Size: 1 << 20}
	pool, meta := open(t, options), must(os.OpenFile(fixturePath(options.Dir, "meta"), os.O_RDWR, 0))
	const pagesByte = 1 // as a stopped resizer would keep it
	testenv.Must(t, unix.FcntlFlock(meta.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: pagesByte, Len: 1}))
	resized := make(chan error)
	go func() { resized <- sm.Resize(pool, 2<<20) }()
	for range 20 {
		time.Sleep(time.Millisecond)
		testenv.Must(t, mpool.Trim(pool))
	}
	testenv.Must(t, errors.Join(meta.Close(), <-resized))
}

func TestAMigratedSegmentGrowsAsItsFirstPeerIsConfigured(t *testing.T) {
	for _, onDemand := range []bool{false, true} {
		options := loadFixture(t, "testdata/v1").unpack(t)
		options.OnDemand = onDemand
		pool := open(t, options)
		before := must(mpool.StatsOf(pool))
		testenv.Must(t, sm.Resize(pool, 8<<20))
		if added := must(mpool.StatsOf(pool)).CommittedBytes - before.CommittedBytes; (added == 0) != onDemand {
			t.Errorf("with on_demand %v, the resize committed %d bytes", onDemand, added)
		}
		b := must(pool.Alloc(6<<20, 0))
		clear(b.Bytes())
		testenv.Must(t, errors.Join(pool.Free(b), pool.Finalize()))
		wantCapacity(t, open(t, options), 8<<20)
	}
}

// Past the limit the kernel would send SIGXFSZ, which ends a C program.
func TestAMigrationStopsShortOfTheLimitOnFileSize(t *testing.T) {
	testenv.InOwnProcess(t, func() {
		options := loadFixture(t, "testdata/v1").unpack(t)
		restore := testenv.LowerLimit(t, syscall.RLIMIT_FSIZE, 1<<20)
		_, err := sm.Open(options)
		restore()
		testenv.WantError(t, err, mpool.ErrUnavailable, "left as it is", "none over 1 MiB")
		open(t, options)
	})
}

func TestASparseCopyOfAResizedSegmentIsBackedWhole(t *testing.T) {
	options := sm.Options{Name: fixtureName, Dir: t.TempDir(), Size: 1 << 20, MaxSize: 8 << 20, Persist: true}
	pool := open(t, options)
	testenv.Must(t, errors.Join(sm.Resize(pool, 4<<20), pool.Finalize()))
	for _, part := range []string{"meta", "data"} {
		path := fixturePath(options.Dir, part)
		writeSparse(t, path, 0, readFile(t, path))
	}
	wantCapacity(t, open(t, options), 4<<20)
	if backed := must(os.Stat(fixturePath(options.Dir, "data"))).Sys().(*syscall.Stat_t).Blocks * 512; backed < 4<<20 {
		t.Errorf("only %d bytes have pages", backed)
	}
}

func TestAReportAgreesWithItselfWhileThePoolGrows(t *testing.T) {
	const unit, units = 64 << 10, 512
	options := sm.Options{Name: "growing", Dir: t.TempDir(), Size: unit, MaxSize: units * unit}
	pool := open(t, options)
	var grower sync.WaitGroup
	defer grower.Wait()
	grower.Go(func() {
		for n := range units {
			if err := sm.Resize(pool, (n+1)*unit); err != nil {
				t.Error(err)
			}
		}
	})
	for size := 0; size < options.MaxSize && !t.Failed(); {
		r := must(shmfile.Survey(options.Dir, options.Name, 8, false))
		if size = r.Size; max(r.CommittedBytes, r.Space.LargestFreeRun) > int64(size) {
			t.Errorf("a pool of %d bytes has %d committed, and a free run of %d", size, r.CommittedBytes, r.Space.LargestFreeRun)
		}
	}
}

func TestRoomToGrowTakesFewPagesAndNoCallReadsIt(t *testing.T) {
	testenv.WithPrivateMounts(t, func() {
		const size, grown = 16 << 20, 40 << 20
		options := sm.Options{Name: fixtureName, Dir: smallTmpfs(t), Size: size, MaxSize: 64 << 30}
		pool := open(t, options)
		if got := must(mpool.StatsOf(pool)).MetadataBytes; got > 2<<20 {
			t.Errorf("the metadata takes %d bytes", got)
		}
		testenv.Must(t, sm.Resize(pool, grown))
		fill(t, options.Dir) // so that reading a hole is SIGBUS

		all := must(pool.Alloc(grown, 0))
		beyond := unsafe.Slice((*byte)(unsafe.Add(unsafe.Pointer(&all.Bytes()[0]), 32<<30)), 1)
		testenv.WantError(t, mpool.FreeSlice(pool, beyond), mpool.ErrInvalid)
		handle := must(mpool.Transfer(pool, all))
		forged := raw.OpenHandle(handle)
		forged.Block += 32 << 30
		_, err := mpool.Import(pool, forged.Public())
		testenv.WantError(t, err, mpool.ErrStale)
		testenv.Must(t, pool.Free(must(mpool.Import(pool, handle))))
		for size := 4 << 10; size < 4<<20; size *= 2 {
			testenv.Must(t, pool.Free(must(pool.Alloc(size, 0))))
		}
		testenv.Must(t, mpool.Trim(pool))
		wantSound(t, options)
	})
}

func TestMlockallDoesNotBackTheRoomToGrow(t *testing.T) {
	testenv.Root(t)
	testenv.InOwnProcess(t, func() {
		const size = 8 << 20
		options := sm.Options{Name: "locked", Dir: dirLeftEmpty(t), Size: size}
		earlier := open(t, options)
		testenv.Must(t, unix.Mlockall(unix.MCL_FUTURE))
		later := open(t, options)
		testenv.Must(t, must(queue.OpenSender(later, "q", queue.Options{Transient: true})).Close())
		if metadata := must(mpool.StatsOf(later)).MetadataBytes; metadata > size/4 {
			t.Errorf("after a locked peer has joined, the metadata takes %d bytes", metadata)
		}
		testenv.Must(t, errors.Join(later.Finalize(), unix.Mlockall(unix.MCL_CURRENT)))
		if metadata := must(mpool.StatsOf(earlier)).MetadataBytes; metadata > 3*size { // most of it is share records
			t.Errorf("after a peer has locked itself, the metadata takes %d bytes", metadata)
		}
		testenv.Must(t, errors.Join(unix.Munlockall(), sm.Resize(earlier, 2*size)))
		testenv.Must(t, earlier.Free(must(earlier.Alloc(64, 0))))
	})
}
