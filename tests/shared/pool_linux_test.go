package shared

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

const mib = 1 << 20

// fresh returns the options of a 4 MiB segment in a directory like /dev/shm.
func fresh(t *testing.T) sm.Options {
	t.Helper()
	dir, err := os.MkdirTemp("/dev/shm", "mcapool-test-")
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, os.RemoveAll(dir)) })
	testenv.Must(t, os.Chmod(dir, 0o777|os.ModeSticky))
	return sm.Options{Name: "pool", Dir: dir, Size: 4 * mib}
}

func metaPath(o sm.Options) string { return filepath.Join(o.Dir, "mcapool."+o.Name+".meta") }
func dataPath(o sm.Options) string { return filepath.Join(o.Dir, "mcapool."+o.Name+".data") }

// open makes the test's own process a peer.
func open(t *testing.T, options sm.Options) mpool.Mpool {
	t.Helper()
	pool, err := sm.Open(options)
	testenv.Must(t, err)
	t.Cleanup(func() {
		if err := pool.Finalize(); err != nil && !errors.Is(err, mpool.ErrLeak) {
			t.Error(err)
		}
	})
	return pool
}

// refusal returns the error from an Open that is expected to fail.
func refusal(options sm.Options) error {
	pool, err := sm.Open(options)
	if err == nil {
		_ = pool.Finalize() // the caller reports that Open succeeded
	}
	return err
}

func stats(t *testing.T, pool mpool.Mpool) mpool.Stats {
	t.Helper()
	s, err := mpool.StatsOf(pool)
	testenv.Must(t, err)
	return s
}

// exhaust takes and fills blocks until the pool refuses.
func exhaust(t *testing.T, pool mpool.Mpool, size int) (held []mpool.Buffer, refused error) {
	t.Helper()
	for {
		b, err := pool.Alloc(size, 0)
		if err != nil {
			testenv.WantError(t, err, mpool.ErrNoMemory)
			return held, err
		}
		fill(b, 0xee)
		held = append(held, b)
	}
}

// wantRoom overwrites all the free memory, and checks how much that is.
func wantRoom(t *testing.T, pool mpool.Mpool, want int) {
	t.Helper()
	const size = 64 << 10
	held, _ := exhaust(t, pool, size)
	for _, b := range held {
		testenv.Must(t, pool.Free(b))
	}
	if got := len(held) * size; got != want {
		t.Fatalf("the pool has room for %d bytes, want %d", got, want)
	}
}

func wantEmpty(t *testing.T, dir string) {
	t.Helper()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Fatalf("left behind: %v (error: %v)", left, err)
	}
}
