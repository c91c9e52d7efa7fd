package store_test

import (
	"errors"
	"os"
	"strconv"
	"syscall"
	"testing"

	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/internal/testenv/pages"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/mpool/store"
)

// inChild runs t's test again, in a process that inherits the pool and must end by killing itself.
func inChild(t *testing.T, pool mpool.Mpool) {
	t.Helper()
	child := testenv.Child(t, "heir", "-test.run=^"+t.Name()+"$")
	testenv.Must(t, sm.Export(pool, child))
	if out, err := child.CombinedOutput(); len(out) > 0 || child.ProcessState == nil || child.ProcessState.Exited() {
		t.Fatalf("the child: %v\n%s", err, out)
	}
}

// asChild is the other side of inChild, and returns at once in the parent.
func asChild(t *testing.T, body func(peer)) {
	t.Helper()
	if testenv.Role() != "heir" {
		return
	}
	pool := must(sm.Inherit())
	if body(peer{&segment{T: t}, must(store.Open(pool)), pool}); !t.Failed() {
		testenv.Must(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
	}
	t.FailNow()
}

func TestNamesOutliveAChildThatInheritedThePool(t *testing.T) {
	for _, backing := range []sm.Backing{sm.File, sm.Memfd} {
		t.Run(string(backing), func(t *testing.T) {
			asChild(t, func(child peer) {
				child.gets("first")(child.GetOrLoad(t.Context(), "loaded", child.load("first")))
				child.ok(child.Put("held", child.buffer("held"), []byte("held")))
			})
			a := newSegment(t, sm.Options{Backing: backing}).join()
			inChild(t, a.pool) // it adds the names to the segment
			inChild(t, a.pool)
			a.gets("first")(a.GetOrLoad(t.Context(), "loaded", a.load("second")))
			a.gets("held")(a.Get("held"))
			a.ok(errors.Join(a.Delete("loaded"), a.Delete("held")))
			a.wantLive(0)
		})
	}
}

// The buffers are never written. On tmpfs, mincore then counts a page only once some mapping
// has touched it, even one that is gone. Rss counts it for the new peer's own mapping. An on-demand
// pool has only that check: Open calls fallocate in case it is a sparse copy, which clears such pages.
func TestReopeningTouchesNoBuffer(t *testing.T) {
	const count, size = 16, 128 << 10
	for name, options := range map[string]sm.Options{"committed": {}, "on demand": {OnDemand: true}} {
		t.Run(name, func(t *testing.T) {
			asChild(t, func(child peer) {
				for i := range count {
					child.ok(child.Put(strconv.Itoa(i), must(child.pool.Alloc(size, 0)), nil))
				}
			})
			s := newSegment(t, options)
			first := s.join()
			inChild(t, first.pool)
			s.ok(first.pool.Finalize())

			a := s.join()
			var mem []byte
			for _, e := range must(a.List("")) {
				b, _, err := a.Get(e.Name)
				mem = b.Bytes()
				s.ok(errors.Join(err, a.pool.Free(b)))
				if !options.OnDemand && must(sys.Resident(mem)) != 0 {
					t.Errorf("buffer %s has been touched", e.Name)
				}
			}
			a.wantLive(count)
			if mapped := pages.Smaps(t, mem, "Rss"); mapped != 0 {
				t.Errorf("the new peer has faulted in %d bytes of data", mapped)
			}
			if mem[0] != 0 || must(sys.Resident(mem)) == 0 || pages.Smaps(t, mem, "Rss") == 0 {
				t.Error("a read does not show")
			}
		})
	}
}
