package docs

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
)

const examplesDir = "docs/examples"

// withPython are the examples that need peers in other languages. Their own tests run them.
var withPython = []string{"inference", "topython"}

func TestEveryExampleProgramRuns(t *testing.T) {
	entries, err := fs.ReadDir(repository, examplesDir)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		if !entry.IsDir() || slices.Contains(withPython, entry.Name()) {
			continue
		}
		t.Run(entry.Name(), func(t *testing.T) {
			if entry.Name() == "uring" {
				testenv.NeedIOUring(t)
			}
			e := buildExample(t, entry.Name())
			got := e.run(t)
			want, err := os.ReadFile(filepath.Join(e.dir, "output.txt"))
			if errors.Is(err, fs.ErrNotExist) {
				return
			}
			if err != nil || got != string(want) {
				t.Errorf("it printed:\n%s\noutput.txt has (error: %v):\n%s", got, err, want)
			}
		})
	}
}

func TestOneProgramRunsOnAnonAndOnSmByEditingItsConfigFile(t *testing.T) {
	hello := buildExample(t, "hello")
	if got, want := hello.run(t), "hello, pool\nprivate to this process\n"; got != want {
		t.Errorf("on anon it printed %q, want %q", got, want)
	}

	shared, err := os.ReadFile(filepath.Join(hello.dir, "shared.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(hello.dir, "pools.yaml"), shared, 0o600); err != nil {
		t.Fatal(err)
	}
	got := hello.run(t)
	if !strings.HasPrefix(got, "hello, pool\nother processes can map it: "+hello.segments) {
		t.Errorf("on sm it printed %q, want a file in %s", got, hello.segments)
	}
	if !strings.Contains(got[strings.LastIndex(got, "/")+1:], "hello") {
		t.Errorf("on sm it printed %q, want a segment named hello", got)
	}
}

// example is a built program, a copy of its directory to run in, and a directory
// for its shared segments.
type example struct{ program, dir, segments string }

func buildExample(t *testing.T, name string) example {
	t.Helper()
	e := example{program: filepath.Join(t.TempDir(), name), dir: t.TempDir(), segments: t.TempDir()}
	source := filepath.Join(root, examplesDir, name)
	if err := os.CopyFS(e.dir, os.DirFS(source)); err != nil {
		t.Fatal(err)
	}
	testenv.Must(t, testenv.Install(e.program, examplesDir+"/"+name))
	return e
}

// run returns the standard output of a run that succeeds and leaves no segment.
func (e example) run(t *testing.T) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, e.program)
	cmd.Dir = e.dir
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "MPOOL") })
	cmd.Env = append(cmd.Env, "MPOOL_SM_DIR="+e.segments)
	cmd.WaitDelay = time.Second
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v\n%s%s", err, out, &stderr)
	}
	if left, err := os.ReadDir(e.segments); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v (error: %v)", left, err)
	}
	return string(out)
}
