package sm_test

import (
	"os"
	"testing"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/mpooltest"
	"github.com/mcapool/mcapool/mpool/sm"
)

func TestConformance(t *testing.T) {
	opened := map[mpool.Mpool]sm.Options{}
	open := func(t *testing.T, options sm.Options) mpool.Mpool {
		t.Helper()
		p, err := sm.Open(options)
		if err != nil {
			t.Fatal(err)
		}
		opened[p] = options
		t.Cleanup(func() { delete(opened, p) })
		// The suite would skip its full-pool checks if the size went unreported.
		if s, err := mpool.StatsOf(p); err != nil || s.CapacityBytes != int64(options.Size) {
			t.Fatalf("StatsOf = %+v, %v, want a capacity of %d", s, err, options.Size)
		}
		return p
	}
	mpooltest.Run(t, mpooltest.Config{
		Open: func(t *testing.T, size int) mpool.Mpool {
			t.Helper()
			return open(t, sm.Options{Name: "conformance", Dir: dirLeftEmpty(t), Size: size})
		},
		Attach: func(t *testing.T, p mpool.Mpool) mpool.Mpool {
			t.Helper()
			return open(t, opened[p])
		},
	})
}

// dirLeftEmpty returns a directory on tmpfs that the last peer must clear.
func dirLeftEmpty(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("/dev/shm", "mcapool-test-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("the last peer left %v behind (error: %v)", left, err)
		}
		if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	return dir
}
