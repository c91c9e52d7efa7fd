package cgroups

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/internal/testenv/pages"
	"github.com/mcapool/mcapool/internal/topology"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/mpool/sm/segment"
	"github.com/mcapool/mcapool/registry"
)

const mib = 1 << 20

// limited puts the process in a cgroup whose parent has a limit of 32 MiB, and returns
// that parent. A test that passes the limit is killed.
func limited(t *testing.T) string {
	t.Helper()
	parent := pages.NewCgroup(t, "", "memory.max=32M")
	pages.Enter(t, pages.NewCgroup(t, parent))
	time.Sleep(110 * time.Millisecond) // until what was read in the old cgroup has expired
	return parent
}

func wantRefusal(t *testing.T, err error, group string) {
	t.Helper()
	testenv.WantError(t, err, mpool.ErrNoMemory, "limit of 32 MiB", group+"/memory.max", "raise the limit")
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func finalized(t *testing.T, p mpool.Mpool) mpool.Mpool {
	t.Cleanup(func() { testenv.Must(t, p.Finalize()) })
	return p
}

func TestGuestWhatTheLimitCannotHoldIsRefusedAndLeavesNothing(t *testing.T) {
	const size = 64 * mib
	group, dir := limited(t), t.TempDir()
	alloc := func(p mpool.Mpool, err error) error {
		if err == nil {
			_, err = p.Alloc(size, 0)
			testenv.Must(t, p.Finalize())
		}
		return err
	}
	for name, ask := range map[string]func() error{
		"sm":           func() error { return alloc(sm.Open(sm.Options{Dir: dir, Size: size, Persist: true})) },
		"memfd":        func() error { return alloc(sm.Open(sm.Options{Backing: sm.Memfd, Size: size})) },
		"sm on demand": func() error { return alloc(sm.Open(sm.Options{Dir: dir, Size: size, OnDemand: true})) },
		"pinned":       func() error { return alloc(anon.Open(anon.Options{Pool: base.Options{Registrar: base.Mlock()}})) },
		"pinned direct": func() error {
			return alloc(anon.Open(anon.Options{Pool: base.Options{Registrar: base.Mlock(), Allocator: base.Direct}}))
		},
		"raw segment": func() error {
			_, err := segment.Create(segment.Options{Dir: dir, DataSize: size})
			return err
		},
		"Register": func() error {
			p := finalized(t, must(anon.Open(anon.Options{})))
			b := must(p.Alloc(size, 0))
			_, err := p.Register(b.Bytes(), mpool.LocalWrite)
			testenv.Must(t, p.Free(b))
			return err
		},
		"mlockall": func() error {
			testenv.Must(t, unix.Mlockall(unix.MCL_FUTURE))
			defer func() { testenv.Must(t, unix.Munlockall()) }()
			wantRefusal(t, alloc(sm.Open(sm.Options{Dir: dir, Size: 4 * size, OnDemand: true})), group)
			return alloc(anon.Open(anon.Options{}))
		},
	} {
		t.Log(name)
		wantRefusal(t, ask(), group)
		if files, held := must(os.ReadDir(dir)), topology.Field(group+"/memory.stat", "\nshmem ", -1); len(files) > 0 || held < 0 || held > mib {
			t.Errorf("%s left %v, and %d bytes of tmpfs", name, files, held)
		}
	}
}

func TestGuestSmallCommitsStopShortOfTheLimit(t *testing.T) {
	const size = 64 << 10
	group := limited(t)
	options := sm.Options{Dir: t.TempDir(), Name: "small", Size: 64 * mib, OnDemand: true}
	p := finalized(t, must(sm.Open(options)))
	held := make([]mpool.Buffer, 0, 1024)
	b, err := p.Alloc(size, 0)
	for ; err == nil; b, err = p.Alloc(size, 0) {
		held = append(held, b)
	}
	wantRefusal(t, err, group)
	if len(held)*size < 22*mib {
		t.Errorf("refused after %d bytes", len(held)*size)
	}
	for _, b := range held {
		clear(b.Bytes())
		testenv.Must(t, p.Free(b))
	}
	testenv.Must(t, p.Free(must(p.Alloc(size, 0))))
}

func TestGuestPageCacheAndPagesThatAreBackedCauseNoRefusal(t *testing.T) {
	group := limited(t)
	cached := func() int { return topology.Field(group+"/memory.stat", "\nfile ", 0) }
	testenv.Must(t, filepath.WalkDir("/usr/bin", func(path string, entry fs.DirEntry, _ error) error {
		if info, err := entry.Info(); err != nil || !info.Mode().IsRegular() || info.Size() < mib {
			return nil //nolint:nilerr // any large files will do
		}
		f := must(os.Open(path))
		must(io.Copy(io.Discard, io.LimitReader(f, 4*mib)))
		if testenv.Must(t, f.Close()); cached() > 16*mib {
			return fs.SkipAll
		}
		return nil
	}))
	if cached() < 16*mib {
		t.Fatalf("only %d bytes are cached", cached())
	}
	// The pin is of pages that the pool has just committed, and that must not count twice.
	finalized(t, must(sm.Open(sm.Options{Dir: t.TempDir(), Size: 20 * mib, Pool: base.Options{Registrar: base.Mlock()}})))
}

func TestGuestPeersWithAPercentageMeetAcrossCgroups(t *testing.T) {
	pages.InGuest(t)
	dir := t.TempDir()
	open := func(size string) (mpool.Mpool, error) {
		return registry.Open(must(config.Load(config.Set("mpool.components", "sm"), config.Set("mpool.size", size),
			config.Set("mpool.sm.dir", dir), config.Set("mpool.sm.name", "shared"))), "")
	}
	for _, limit := range []string{"32M", "200M"} {
		pages.Enter(t, pages.NewCgroup(t, "", "memory.max="+limit))
		if stats := must(mpool.StatsOf(finalized(t, must(open("25%"))))); stats.CapacityBytes != 8*mib {
			t.Errorf("under %s the pool has %d bytes, want a quarter of its creator's 32 MiB", limit, stats.CapacityBytes)
		}
	}
	_, err := open("50M")
	testenv.WantError(t, err, mpool.ErrInvalid, "exists with 8 MiB")
}
