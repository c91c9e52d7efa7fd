package hugepage_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/internal/testenv/pages"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/hugepage"
	"github.com/mcapool/mcapool/mpool/mpooltest"
)

func TestGuestPagesHaveTheSizeAndNodeAskedFor(t *testing.T) {
	pages.InGuest(t)
	for name, pool := range map[string]base.Options{"bucket": {}, "direct": {Allocator: base.Direct}, "pinned": {Registrar: base.Mlock()}} {
		for _, pool.NUMA = range []base.NUMA{
			{Nodes: []int{0}}, {Nodes: []int{1}}, {Policy: base.Prefer, Nodes: []int{1}}, {Policy: base.Interleave, Nodes: []int{0, 1}},
		} {
			t.Run(fmt.Sprint(name, pool.NUMA), func(t *testing.T) {
				mem := alloc(t, open(t, hugepage.Options{PageSize: pages.Huge, Pool: pool}), 2*pages.Huge)
				pages.WantOn(t, mem, pool.NUMA.Nodes...)
				if got := pages.Smaps(t, mem, "KernelPageSize"); got != pages.Huge {
					t.Errorf("pages of %d bytes, want %d", got, pages.Huge)
				}
			})
		}
	}
}

func TestGuestTransparentPagesAreHuge(t *testing.T) {
	pages.InGuest(t)
	mem := alloc(t, open(t, hugepage.Options{Transparent: true, Pool: base.Options{NUMA: base.NUMA{Nodes: []int{1}}}}), 2*pages.Huge)
	pages.WantOn(t, mem, 1)
	if got := pages.Smaps(t, mem, "AnonHugePages"); got < len(mem) {
		t.Errorf("%d bytes are in huge pages, want %d", got, len(mem))
	}
}

func TestGuestTooFewPagesGiveTheCountAndKeepNone(t *testing.T) {
	pages.InGuest(t)
	free := pages.Free(t, 0, 1)
	count := fmt.Sprintf("%d more needed, %d free", free+8, free)
	_, err := hugepage.Open(hugepage.Options{Size: (free + 8) * pages.Huge})
	testenv.WantError(t, err, mpool.ErrNoMemory, count, "vm.nr_hugepages")
	_, err = hugepage.Open(hugepage.Options{PageSize: 1 << 30})
	testenv.WantError(t, err, mpool.ErrNoMemory, "0 free of 0", "hugepages-1048576kB/nr_hugepages")
	_, err = open(t, hugepage.Options{Pool: base.Options{Allocator: base.Direct}}).Alloc((free+8)*pages.Huge, 0)
	testenv.WantError(t, err, mpool.ErrNoMemory, count, "vm.nr_hugepages")
	_, err = open(t, hugepage.Options{}).Alloc((free+8)*pages.Huge, 0)
	testenv.WantError(t, err, mpool.ErrNoMemory, " free of ", "vm.nr_hugepages")
	if now := pages.Free(t, 0, 1); now != free {
		t.Errorf("%d pages are free after the refusals, want %d", now, free)
	}
}

func TestGuestAnEmptyNodeRefusesBindButNotPrefer(t *testing.T) {
	pages.InGuest(t)
	bound := base.Options{NUMA: base.NUMA{Nodes: []int{1}}}
	late := open(t, hugepage.Options{Pool: bound})
	pages.WantOn(t, alloc(t, open(t, hugepage.Options{Pool: bound}), pages.Free(t, 1)*pages.Huge), 1)

	_, err := late.Alloc(64, 0)
	testenv.WantError(t, err, mpool.ErrNoMemory, "numa_nodes 1", " 0 free", "node1/hugepages")
	_, err = hugepage.Open(hugepage.Options{Pool: bound})
	testenv.WantError(t, err, mpool.ErrNoMemory, "numa_nodes 1", " 0 free")
	bound.NUMA.Policy = base.Prefer
	pages.WantOn(t, alloc(t, open(t, hugepage.Options{Pool: bound}), pages.Huge), 0)
}

func TestGuestTrimReturnsPages(t *testing.T) {
	pages.InGuest(t)
	p := open(t, hugepage.Options{})
	alloc(t, p, pages.Huge) // keeps the region mapped
	free := pages.Free(t, 0, 1)
	b, err := p.Alloc(4*pages.Huge, pages.Huge)
	if now := pages.Free(t, 0, 1); err != nil || now != free-4 {
		t.Fatalf("Alloc left %d pages (error: %v), want %d", now, err, free-4)
	}
	if err := p.Free(b); err != nil {
		t.Fatal(err)
	}
	if err := mpool.Trim(p); err != nil || pages.Free(t, 0, 1) != free {
		t.Errorf("Trim left %d pages (error: %v), want %d", pages.Free(t, 0, 1), err, free)
	}
}

// The suite leaks buffers on purpose, and each keeps a page until its process
// ends. So each run is a short one, in a process of its own.
func TestGuestConformance(t *testing.T) {
	pages.InGuest(t)
	for name, pool := range map[string]base.Options{"plain": {}, "pinned": {Registrar: base.Mlock()}} {
		t.Run(name, func(t *testing.T) {
			if testenv.Role() == "" {
				out, err := testenv.Child(t, "suite", "-test.v", "-test.short", "-test.run=^"+t.Name()+"$").CombinedOutput()
				if err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()+" ") {
					t.Fatalf("%v:\n%s", err, out)
				}
				return
			}
			mpooltest.Run(t, mpooltest.Config{Open: func(t *testing.T, size int) mpool.Mpool {
				t.Helper()
				if pool.Registrar != nil {
					// A large pinned block takes whole pages, and the suite allows a sixteenth for rounding.
					size = 16 * pages.Huge
				}
				return open(t, hugepage.Options{Size: size, Pool: pool})
			}})
		})
	}
}
