package providers

import (
	"errors"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/mpooltest"
	"github.com/mcapool/mcapool/mpool/plugin"
)

func TestConformance(t *testing.T) {
	direct := options("memfd", nil)
	direct.Pool.Allocator = base.Direct
	for name, o := range map[string]plugin.Options{
		"memfd":        options("memfd", nil),
		"memfd,pinned": options("memfd", params{"memfd.pin": "true"}),
		"memfd,direct": direct,
		"file":         options("file", params{"file.dir": t.TempDir()}),
	} {
		t.Run(name, func(t *testing.T) {
			mpooltest.Run(t, mpooltest.Config{Open: func(t *testing.T, size int) mpool.Mpool {
				t.Helper()
				o := o
				o.Size = size
				pool, err := plugin.Open(o)
				testenv.Must(t, err)
				return pool
			}})
		})
	}
}

func TestAPlacedPluginAllocatesOnTheOldestKernel(t *testing.T) {
	testenv.OnOldestKernel(t, func() {
		for _, o := range []plugin.Options{options("memfd", nil), options("file", params{"file.dir": t.TempDir()})} {
			o.Pool.NUMA.Nodes = []int{0}
			pool, err := plugin.Open(o)
			testenv.Must(t, err)
			b, err := pool.Alloc(1<<20, 0)
			testenv.Must(t, err)
			testenv.Must(t, errors.Join(pool.Free(b), pool.Finalize()))
		}
	})
}
