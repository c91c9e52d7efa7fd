package sm_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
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
