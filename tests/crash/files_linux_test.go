//go:build mcapool_steps

package crash

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

// killAtEachStepOfOpen kills a peer at each step of its Open in turn, on files that
// prepare makes. Some step must lie in the given function. A user of 0 is this one.
func killAtEachStepOfOpen(t *testing.T, through string, user uint32, prepare func() sm.Options, then func(sm.Options)) {
	t.Helper()
	run := func(stopAt int) (steps []string) {
		err := attempt(func() {
			o := prepare()
			cmd := victimCommand(victimOrders{Scenario: "Open", Options: o, StopAt: stopAt})
			cmd.Path, cmd.Dir = "/proc/self/exe", "/"
			if user != 0 {
				cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}
			}
			victim, heard := start(cmd), new(trial)
			defer victim.discard()
			if heard.listen(victim); stopAt == 0 {
				proceed(victim)
				heard.listen(victim)
			} else {
				runToStop(victim)
			}
			victim.kill()
			steps = heard.steps
			if stopAt > 0 {
				then(o)
			}
		})
		if err != nil {
			t.Fatalf("killed at step %d: %v", stopAt, err)
		}
		return steps
	}
	steps, seen := run(0), false
	for i, step := range steps {
		// Hundreds of steps open the blocks of one span, in a file that has no name yet.
		if seen = seen || within(through)(step); i < 2 || step != steps[i-2] || !within("OpenBlocks")(step) {
			run(i + 1)
		}
	}
	if !seen {
		t.Fatalf("no step lies in %s: %q", through, steps)
	}
}

func TestAMigrationMayBeKilledAtEveryStep(t *testing.T) {
	const fixture = "../../mpool/sm/testdata/v1"
	dir := segmentDir(t)
	var blocks []struct {
		InTransit bool `json:"in_transit"`
		Size      int
		Fill      byte
		Handle    mpool.Handle
	}
	ok(json.Unmarshal(must(os.ReadFile(filepath.Join(fixture, "blocks.json"))), &blocks))
	unpack := func() sm.Options {
		for _, part := range []string{"meta", "data"} {
			packed := must(os.ReadFile(filepath.Join(fixture, part+".gz")))
			content := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(packed)))))
			ok(os.WriteFile(filepath.Join(dir, "mcapool."+segmentName+"."+part), content, 0o600))
		}
		return sm.Options{Name: segmentName, Dir: dir, Size: 2 << 20, AttachOnly: true}
	}
	killAtEachStepOfOpen(t, "migrate", 0, unpack, func(o sm.Options) {
		p := join(o)
		for _, want := range blocks {
			if want.InTransit {
				b := must(mpool.Import(p.pool, want.Handle))
				if !bytes.Equal(b.Bytes(), bytes.Repeat([]byte{want.Fill}, want.Size)) {
					failf("the block of %v has changed", want.Handle)
				}
				ok(p.pool.Free(b))
			}
		}
		p.audit(o, 0)
		p.finalize()
		check(dir)
		ok(shmfile.Remove(dir, segmentName, true, false))
		checkEmpty(dir)
	})
}

func TestAFreshStartInAnotherUsersFilesMayBeKilledAtEveryStep(t *testing.T) {
	testenv.Root(t)
	const user = 61002
	dir := segmentDir(t)
	ok(os.Chmod(dir, 0o777|os.ModeSticky))
	o := sm.Options{Name: segmentName, Dir: dir, Size: poolSize, Mode: 0o666}
	open := func(uid uint32, o sm.Options) {
		cmd := victimCommand(victimOrders{Scenario: "Open", Options: o})
		cmd.Path, cmd.Dir = "/proc/self/exe", "/"
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
		child, heard := start(cmd), new(trial)
		defer child.discard()
		heard.listen(child)
		proceed(child)
		heard.listen(child)
		child.kill()
	}
	abandon := func() sm.Options {
		larger := o
		larger.Size *= 2
		open(0, larger)
		return o
	}
	killAtEachStepOfOpen(t, "startAfresh", user, abandon, func(o sm.Options) {
		open(user, o)
		if report := check(dir); report.Size != o.Size || !report.Ready || report.Recoveries != 0 {
			failf("the next Open left %+v", report)
		}
	})
}
