package mpooltest_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/mpooltest"
)

const defectVariable = "MPOOLTEST_DEFECT"

// defects maps each way in which broken misbehaves to a check that must notice.
var defects = map[string]string{
	"rounds sizes up":       "Alloc/EverySizeIsExactAndWritable",
	"ignores alignment":     "Alloc/EveryAlignmentIsKept",
	"grants a block twice":  "Alloc/BuffersDoNotOverlap",
	"forgives double frees": "Free/TwiceIsStale",
	"frees by address":      "Free/AfterReuseIsStale",
	"loses small blocks":    "Full/FreedMemoryServesAnySizeWhoeverFreedIt",
	"does not copy":         "Realloc/KeepsContentsAndAlignment",
	"frees on failure":      "Realloc/FailureLeavesTheBuffer",
	"trims nothing":         "Abilities/TrimReleasesFreePages",
	"does not zero":         "AllocZeroed/ClearsWhatWasWrittenBefore",
	"forgives stale slices": "FreeSlice/HasTheErrorsOfLookup",
	"hides leaks":           "Finalize/LeaksAreReportedAndStayWritable",
	"drops a last byte":     "Model/RandomCallsMatchAMap",
}

type broken struct {
	mpool.Mpool
	defect string
	last   mpool.Buffer
}

func (p *broken) Unwrap() mpool.Mpool { return p.Mpool }

func (p *broken) Alloc(size, align int) (mpool.Buffer, error) {
	switch p.defect {
	case "rounds sizes up":
		size = (size + 7) &^ 7
	case "ignores alignment":
		align = 0
	case "grants a block twice":
		if len(p.last.Bytes()) == size {
			return p.last, nil
		}
	}
	b, err := p.Mpool.Alloc(size, align)
	p.last = b
	return b, err
}

func (p *broken) Realloc(b mpool.Buffer, size int) (mpool.Buffer, error) {
	resized, err := p.Mpool.Realloc(b, size)
	switch {
	case p.defect == "does not copy" && resized.Addr() != b.Addr():
		clear(resized.Bytes())
	case p.defect == "drops a last byte" && err == nil:
		resized.Bytes()[min(size, len(b.Bytes()))-1]++
	case p.defect == "frees on failure" && errors.Is(err, mpool.ErrNoMemory):
		err = errors.Join(err, p.Mpool.Free(b))
	}
	return resized, err
}

func (p *broken) Free(b mpool.Buffer) error {
	switch {
	case p.defect == "frees by address" && b.Addr() == p.last.Addr():
		b = p.last
	case p.defect == "loses small blocks" && len(b.Bytes()) < 4096:
		return nil
	}
	err := p.Mpool.Free(b)
	if p.defect == "forgives double frees" && errors.Is(err, mpool.ErrStale) {
		return nil
	}
	return err
}

func (p *broken) AllocZeroed(size, align int) (mpool.Buffer, error) {
	if p.defect == "does not zero" {
		return p.Alloc(size, align)
	}
	return mpool.AllocZeroed(p.Mpool, size, align)
}

func (p *broken) FreeSlice(mem []byte) error {
	err := mpool.FreeSlice(p.Mpool, mem)
	if p.defect == "forgives stale slices" && errors.Is(err, mpool.ErrStale) {
		return nil
	}
	return err
}

func (p *broken) Trim() error {
	if p.defect == "trims nothing" {
		return nil
	}
	return mpool.Trim(p.Mpool)
}

func (p *broken) Finalize() error {
	err := p.Mpool.Finalize()
	if p.defect == "hides leaks" {
		return nil
	}
	return err
}

func runDecorated(t *testing.T, decorate func(mpool.Mpool) mpool.Mpool) {
	t.Helper()
	mpooltest.Run(t, mpooltest.Config{Open: func(t *testing.T, size int) mpool.Mpool {
		t.Helper()
		p, err := anon.Open(anon.Options{Size: size})
		if err != nil {
			t.Fatal(err)
		}
		return decorate(p)
	}})
}

// A failing subtest fails its parents, so each broken pool runs in a child
// process. The same check must pass there without the defect.
func TestBrokenPoolsAreCaught(t *testing.T) {
	if defect, child := os.LookupEnv(defectVariable); child {
		runDecorated(t, func(p mpool.Mpool) mpool.Mpool { return &broken{Mpool: p, defect: defect} })
		return
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	for defect, check := range defects {
		name := t.Name() + "/" + check
		t.Run(defect, func(t *testing.T) {
			for verdict, defect := range map[string]string{"FAIL": defect, "PASS": "none"} {
				cmd := exec.CommandContext(t.Context(), self, "-test.v", "-test.short", "-test.run="+name+"$")
				cmd.Env = append(os.Environ(), defectVariable+"="+defect, "GORACE=atexit_sleep_ms=0")
				out, err := cmd.CombinedOutput()
				if !strings.Contains(string(out), fmt.Sprintf("--- %s: %s ", verdict, name)) {
					t.Errorf("with defect %q, want %s to %s; got %v:\n%s", defect, check, verdict, err, out)
				}
			}
		})
	}
}

func TestAPoolWithNoAbilitiesPasses(t *testing.T) {
	runDecorated(t, func(p mpool.Mpool) mpool.Mpool { return struct{ mpool.Mpool }{p} })
}
