package sm_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/internal/testenv/pages"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/mpooltest"
	"github.com/mcapool/mcapool/mpool/sm"
)

const hugetlbfs = "/dev/hugepages"

// guestDir returns a new directory, which cannot be removed if files are left in it.
func guestDir(t *testing.T, parent string) string {
	t.Helper()
	dir, err := os.MkdirTemp(parent, "mcapool-test-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := os.Remove(dir); err != nil {
			t.Error(err)
		}
	})
	return dir
}

func guestPool(t *testing.T, options sm.Options) mpool.Mpool {
	t.Helper()
	p, err := sm.Open(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := p.Finalize(); err != nil {
			t.Error(err)
		}
	})
	return p
}

func guestBuffer(t *testing.T, p mpool.Mpool, size int) []byte {
	t.Helper()
	b, err := p.Alloc(size, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := p.Free(b); err != nil {
			t.Error(err)
		}
	})
	return b.Bytes()
}

func wantShortage(t *testing.T, err error, words ...string) {
	t.Helper()
	t.Log(err)
	for _, word := range append(words, "vm.nr_hugepages") {
		if !errors.Is(err, mpool.ErrNoMemory) || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want ErrNoMemory with %q", err, word)
		}
	}
}

func onNodes(policy base.NUMAPolicy, nodes ...int) base.Options {
	return base.Options{NUMA: base.NUMA{Policy: policy, Nodes: nodes}}
}

func TestGuestDataHasThePageSizeAndNodeAskedFor(t *testing.T) {
	pages.InGuest(t)
	for _, o := range []sm.Options{{Dir: "/dev/shm"}, {Dir: "/dev/shm", Backing: sm.Memfd}, {Dir: hugetlbfs}} {
		for _, o.OnDemand = range []bool{false, true} {
			for _, o.Pool = range []base.Options{onNodes(base.Bind, 0), onNodes(base.Bind, 1), onNodes(base.Interleave, 0, 1)} {
				t.Run(fmt.Sprint(o.Dir, o.Backing, o.OnDemand, o.Pool.NUMA), func(t *testing.T) {
					options := o
					options.Dir, options.Size = guestDir(t, o.Dir), 2*pages.Huge
					mem := guestBuffer(t, guestPool(t, options), options.Size)
					pages.WantOn(t, mem, o.Pool.NUMA.Nodes...)
					if got := pages.Smaps(t, mem, "KernelPageSize"); (got == pages.Huge) != (o.Dir == hugetlbfs) {
						t.Errorf("pages of %d bytes", got)
					}
				})
			}
		}
	}
}

func TestGuestAPeerCannotBindASegmentElsewhere(t *testing.T) {
	pages.InGuest(t)
	for _, parent := range []string{"/dev/shm", hugetlbfs} {
		o := sm.Options{Dir: guestDir(t, parent), Size: pages.Huge, Pool: onNodes(base.Bind, 1)}
		guestPool(t, o)
		agreeing := guestPool(t, o)
		o.Pool = onNodes(base.Bind, 0)
		if _, err := sm.Open(o); !errors.Is(err, mpool.ErrInvalid) {
			t.Errorf("joining in %s with another node: %v, want ErrInvalid", parent, err)
		}
		pages.WantOn(t, guestBuffer(t, agreeing, pages.Huge), 1)
	}
}

func TestGuestTooFewHugePagesGiveTheCount(t *testing.T) {
	pages.InGuest(t)
	for _, nodes := range [][]int{{0, 1}, {1}} {
		t.Run(fmt.Sprint(nodes), func(t *testing.T) {
			free := pages.Free(t, nodes...)
			o := sm.Options{Dir: guestDir(t, hugetlbfs), Size: (free + 4) * pages.Huge}
			if len(nodes) == 1 {
				o.Pool = onNodes(base.Bind, nodes...)
			}
			_, err := sm.Open(o)
			wantShortage(t, err, fmt.Sprintf(" %d free", free))

			o.OnDemand = true
			p := guestPool(t, o)
			_, err = p.Alloc(o.Size, 0)
			wantShortage(t, err, fmt.Sprintf(" %d free", pages.Free(t, nodes...)))

			// This one passes the count, and meets the end of the pages on its way.
			_, err = p.Alloc((pages.Free(t, nodes...)+1)*pages.Huge, 0)
			wantShortage(t, err)
		})
	}
}

func TestGuestConformanceOnHugetlbfs(t *testing.T) {
	pages.InGuest(t)
	testenv.Shorten(t)
	t.Run("open", func(t *testing.T) { conformOnHugetlbfs(t, sm.Options{}) })
	t.Run("demand,bound", func(t *testing.T) { conformOnHugetlbfs(t, sm.Options{OnDemand: true, Pool: onNodes(base.Bind, 1)}) })
}

func conformOnHugetlbfs(t *testing.T, options sm.Options) {
	t.Helper()
	opened := map[mpool.Mpool]sm.Options{}
	mpooltest.Run(t, mpooltest.Config{
		Open: func(t *testing.T, size int) mpool.Mpool {
			t.Helper()
			options.Dir, options.Size = guestDir(t, hugetlbfs), size
			p := guestPool(t, options)
			opened[p] = options
			return p
		},
		Attach: func(t *testing.T, p mpool.Mpool) mpool.Mpool {
			t.Helper()
			return guestPool(t, opened[p])
		},
	})
}
