package upgrade

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

type parcel struct {
	Handle mpool.Handle
	Size   int
	Fill   byte
}

// oldPeer is a process of the released program that has filled a segment.
type oldPeer struct {
	*exec.Cmd
	stdin io.Closer
	sent  []parcel
}

func command(t *testing.T, program string, o sm.Options) *exec.Cmd {
	t.Helper()
	text, err := json.Marshal(struct {
		Name, Dir         string
		Size              int
		Persist, OnDemand bool
	}{o.Name, o.Dir, o.Size, o.Persist, true})
	testenv.Must(t, err)
	return exec.CommandContext(t.Context(), program, string(text))
}

func startOld(t *testing.T, program, name string, persist bool) (*oldPeer, sm.Options) {
	t.Helper()
	dir, err := os.MkdirTemp(shmfile.DefaultDir, "mcapool-test-")
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, os.RemoveAll(dir)) })
	o := sm.Options{Name: name, Dir: dir, Size: 192 << 20, Persist: persist, OnDemand: true}
	p := &oldPeer{Cmd: command(t, program, o)}
	p.Stderr = os.Stderr
	out, outErr := p.StdoutPipe()
	p.stdin, err = p.StdinPipe()
	testenv.Must(t, errors.Join(err, outErr, p.Start()))
	t.Cleanup(p.kill)
	testenv.Must(t, json.NewDecoder(out).Decode(&p.sent))
	return p, o
}

func (p *oldPeer) kill() {
	_ = p.Process.Kill() // it may have left
	_ = p.Wait()
}

func inspect(t *testing.T, o sm.Options, check bool) shmfile.Report {
	t.Helper()
	report, err := shmfile.Inspect(o.Dir, o.Name, check)
	if testenv.Must(t, err); len(report.Problems) > 0 {
		t.Fatal(report.Problems)
	}
	return report
}

func wantAll(t *testing.T, o sm.Options, sent []parcel) {
	t.Helper()
	pool, err := sm.Open(o)
	testenv.Must(t, err)
	if got := inspect(t, o, true); got.Version != 2 || got.Live.Buffers != int64(len(sent)) {
		t.Errorf("version %d with %d buffers, want 2 with %d", got.Version, got.Live.Buffers, len(sent))
	}
	var held []mpool.Buffer // whatever else can be allocated must lie elsewhere
	for _, size := range []int{64, 1000, 100_000} {
		for range 200 {
			b, err := pool.Alloc(size, 0)
			testenv.Must(t, err)
			clear(b.Bytes())
			held = append(held, b)
		}
	}
	for _, want := range sent {
		b, err := mpool.Import(pool, want.Handle)
		if testenv.Must(t, err); len(b.Bytes()) != want.Size || bytes.Count(b.Bytes(), []byte{want.Fill}) != want.Size {
			t.Fatalf("%+v has other contents, of %d bytes", want, len(b.Bytes()))
		}
		held = append(held, b)
	}
	for _, b := range held {
		testenv.Must(t, pool.Free(b))
	}
	whole, err := pool.Alloc(o.Size, 0)
	testenv.Must(t, errors.Join(err, pool.Free(whole), pool.Finalize()))
	inspect(t, o, true)
}

func TestSegmentsOfTheLastRelease(t *testing.T) {
	source := testenv.Released(t)
	testenv.Must(t, os.CopyFS(filepath.Join(source, "peer"), os.DirFS("testdata/peer")))
	program := testenv.Build(t, source, "./peer")

	t.Run("are left to their peers, and migrated once those have gone", func(t *testing.T) {
		old, o := startOld(t, program, "stored", true)
		_, err := sm.Open(o)
		testenv.WantError(t, err, mpool.ErrUnavailable, "version 1", "stop")
		testenv.WantError(t, shmfile.Remove(o.Dir, o.Name, true, false), shmfile.ErrInUse)
		if got := inspect(t, o, false); !got.InUse || !got.Alive[0] || got.Peers[0].PID != old.Process.Pid || got.Peers[0].Held.Buffers != 150 {
			t.Errorf("in use, it shows as %+v", got)
		}
		testenv.Must(t, errors.Join(old.stdin.Close(), old.Wait()))

		testenv.WantError(t, shmfile.Remove(o.Dir, o.Name, false, false), shmfile.ErrPersistent)
		wrong := o
		wrong.Size /= 2
		_, err = sm.Open(wrong)
		testenv.WantError(t, err, mpool.ErrInvalid, "sm.size")
		if got := inspect(t, o, false); got.Version != 1 || got.InUse || got.Transit.Buffers != int64(len(old.sent)) {
			t.Errorf("idle, it shows as %+v", got)
		}
		wantAll(t, o, old.sent)

		if out, _ := command(t, program, o).CombinedOutput(); !strings.Contains(string(out), "upgrade mcapool") {
			t.Errorf("the released program says of the migrated segment: %s", out)
		}
		inspect(t, o, true)
	})
	t.Run("are migrated after their peers were killed, with their mode", func(t *testing.T) {
		old, o := startOld(t, program, "stored", true)
		old.kill()
		o.Mode = 0o640
		testenv.Must(t, os.Chmod(filepath.Join(o.Dir, "mcapool.stored.meta"), o.Mode))
		wantAll(t, o, old.sent)
		if got := inspect(t, o, false); got.Info.Mode() != o.Mode|os.ModeSticky || got.Recoveries != 1 {
			t.Errorf("mode %v and %d recoveries", got.Info.Mode(), got.Recoveries)
		}
	})
	t.Run("are found by their default name", func(t *testing.T) {
		old, o := startOld(t, program, "", true)
		old.kill()
		pool, err := sm.Open(o)
		testenv.Must(t, err)
		b, err := mpool.Import(pool, old.sent[0].Handle)
		testenv.Must(t, errors.Join(err, pool.Free(b), pool.Finalize()))
	})
	t.Run("start afresh if they are abandoned", func(t *testing.T) {
		old, o := startOld(t, program, "stored", false)
		old.kill()
		pool, err := sm.Open(o)
		testenv.Must(t, err)
		_, err = mpool.Import(pool, old.sent[0].Handle)
		testenv.WantError(t, err, mpool.ErrStale)
		testenv.Must(t, pool.Finalize())
	})
	t.Run("are removed without being migrated", func(t *testing.T) {
		for _, persist := range []bool{false, true} {
			old, o := startOld(t, program, "stored", persist)
			old.kill()
			testenv.Must(t, shmfile.Remove(o.Dir, o.Name, persist, false))
			if left, err := os.ReadDir(o.Dir); err != nil || len(left) > 0 {
				t.Errorf("left behind: %v (error: %v)", left, err)
			}
		}
	})
}
