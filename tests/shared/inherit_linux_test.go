package shared

import (
	"errors"
	"os"
	"os/exec"
	"testing"

	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/sm"
)

func exporting(t *testing.T, pool mpool.Mpool) func(*exec.Cmd) {
	t.Helper()
	return func(cmd *exec.Cmd) { testenv.Must(t, sm.Export(pool, cmd)) }
}

func transfer(t *testing.T, pool mpool.Mpool, with byte) mpool.Handle {
	t.Helper()
	b, err := pool.Alloc(mib, 0)
	testenv.Must(t, err)
	fill(b, with)
	h, err := mpool.Transfer(pool, b)
	testenv.Must(t, err)
	return h
}

func eachBacking(t *testing.T, test func(*testing.T, sm.Options)) {
	t.Helper()
	for _, backing := range []sm.Backing{sm.File, sm.Memfd} {
		t.Run(string(backing), func(t *testing.T) {
			o := fresh(t)
			o.Backing = backing
			test(t, o)
			wantEmpty(t, o.Dir)
		})
	}
}

func TestAChildIsAPeerOfItsOwn(t *testing.T) {
	eachBacking(t, func(t *testing.T, o sm.Options) {
		t.Helper()
		pool := open(t, o)
		otherFiles := func(cmd *exec.Cmd) { cmd.ExtraFiles = []*os.File{nil, os.Stderr} }
		child := start(t, otherFiles, exporting(t, pool))
		child.do(request{Op: opInherit})
		if o.Backing == sm.Memfd {
			wantEmpty(t, o.Dir)
		}
		child.consume(transfer(t, pool, 1), 1)
		child.do(request{Op: opAlloc, Size: mib})
		wantRoom(t, pool, 3*mib)
		testenv.WantError(t, child.try(request{Op: opInherit}), mpool.ErrUnavailable, "only once")
		child.kill()
		wantRoom(t, pool, o.Size)
		testenv.Must(t, pool.Finalize())
	})
}

func TestChildrenKeepThePoolWhenTheParentLeavesFirst(t *testing.T) {
	for name, joinedBefore := range map[string]int{"before both join": 0, "after one joins": 1, "after both join": 2} {
		t.Run(name, func(t *testing.T) {
			eachBacking(t, func(t *testing.T, o sm.Options) {
				t.Helper()
				pool := open(t, o)
				children := []*peer{start(t, exporting(t, pool)), start(t, exporting(t, pool))}
				h := transfer(t, pool, 2)
				atOnce(children[:joinedBefore], request{Op: opInherit})
				testenv.Must(t, pool.Finalize())
				atOnce(children[joinedBefore:], request{Op: opInherit})
				children[1].consume(h, 2)
				wantMeeting(t, children[0], children[1], true)
				children[0].do(request{Op: opAlloc, Size: o.Size})
				children[0].do(request{Op: opFree})
				atOnce(children, request{Op: opFinalize})
			})
		})
	}
}

func TestANamedPoolWaitsForAChildThatHasYetToInherit(t *testing.T) {
	o := fresh(t)
	pool := open(t, o)
	child, h := start(t, exporting(t, pool)), transfer(t, pool, 3)
	testenv.Must(t, pool.Finalize())
	testenv.WantError(t, shmfile.Remove(o.Dir, o.Name, false, false), shmfile.ErrInUse)
	newcomer := join(t, o)
	newcomer.consume(h, 3)
	child.do(request{Op: opInherit})
	wantMeeting(t, newcomer, child, true)
	newcomer.do(request{Op: opFinalize})
	child.do(request{Op: opFinalize})
	wantEmpty(t, o.Dir)
}

func TestAChildThatNeverStartsOrDiesKeepsNoFiles(t *testing.T) {
	o := fresh(t)
	pool := open(t, o)
	testenv.Must(t, sm.Export(pool, exec.Command("true")))
	start(t, exporting(t, pool)).kill()
	testenv.Must(t, pool.Finalize())
	wantEmpty(t, o.Dir)
}

func TestALateChildLeavesANewSegmentOfTheSameNameAlone(t *testing.T) {
	o := fresh(t)
	pool := open(t, o)
	child := start(t, exporting(t, pool))
	testenv.Must(t, errors.Join(os.Remove(metaPath(o)), os.Remove(dataPath(o)), pool.Finalize()))
	successor := join(t, o)
	child.do(request{Op: opInherit})
	child.do(request{Op: opFinalize})
	wantMeeting(t, successor, join(t, o), true)
}

func TestInheritSaysWhatIsMissing(t *testing.T) {
	pool, inherit := open(t, fresh(t)), request{Op: opInherit}
	testenv.WantError(t, start(t).try(inherit), mpool.ErrUnavailable, "sm.Export")
	testenv.WantError(t, start(t, withEnv("MCAPOOL_SM_INHERIT=3,4")).try(inherit), mpool.ErrInvalid, `"3,4"`)
	closing := func(cmd *exec.Cmd) { cmd.ExtraFiles = nil }
	testenv.WantError(t, start(t, exporting(t, pool), closing).try(inherit), mpool.ErrInvalid, "descriptor 3", "closed")
}

func TestExportRefusesWhatCannotBeInherited(t *testing.T) {
	pool, cmd := open(t, fresh(t)), exec.Command("true")
	private, err := anon.Open(anon.Options{})
	testenv.Must(t, err)
	testenv.WantError(t, sm.Export(private, cmd), errors.ErrUnsupported)
	testenv.Must(t, private.Finalize())
	testenv.WantError(t, sm.Export(nil, cmd), mpool.ErrInvalid)
	testenv.WantError(t, sm.Export(pool, nil), mpool.ErrInvalid)
	testenv.WantError(t, sm.Export(pool, start(t).cmd), mpool.ErrInvalid, "before Start")
	testenv.Must(t, sm.Export(pool, cmd))
	testenv.WantError(t, sm.Export(pool, cmd), mpool.ErrInvalid, "only one")
	testenv.Must(t, pool.Finalize())
	testenv.WantError(t, sm.Export(pool, exec.Command("true")), mpool.ErrClosed)
}
