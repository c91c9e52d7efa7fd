package upgrade

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
)

// rebuildExamples builds the released examples as a module of their own, on this
// checkout's library. It returns the directory of the programs.
func rebuildExamples(t *testing.T, examples string) string {
	t.Helper()
	const library = "github.com/mcapool/mcapool"
	checkout, programs := testenv.Checkout(t), t.TempDir()
	testenv.Must(t, filepath.WalkDir(examples, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return os.WriteFile(path, bytes.ReplaceAll(text, []byte(`"`+library+"/docs/examples/"), []byte(`"examples/`)), 0o600)
	}))
	for _, name := range []string{"go.mod", "go.sum"} {
		text, err := os.ReadFile(filepath.Join(checkout, name))
		testenv.Must(t, err)
		testenv.Must(t, os.WriteFile(filepath.Join(examples, name), text, 0o600))
	}
	for _, args := range [][]string{
		{"mod", "edit", "-module=examples", "-require=" + library + "@v0.0.0", "-replace=" + library + "=" + checkout},
		{"build", "-buildvcs=false", "-ldflags=-s -w", "-o", programs, "./..."},
	} {
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir = examples
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", cmd, err, out)
		}
	}
	return programs
}

func TestTheReleasedExamplesRunWithTheirConfigFiles(t *testing.T) {
	examples := filepath.Join(testenv.Released(t), "docs/examples")
	programs := rebuildExamples(t, examples)
	for _, name := range []string{"blockcache", "component", "hello", "payloads", "pipeline", "plugins", "ranks"} {
		t.Run(name, func(t *testing.T) {
			segments := t.TempDir()
			cmd := exec.CommandContext(t.Context(), filepath.Join(programs, name))
			cmd.Dir, cmd.Stderr = filepath.Join(examples, name), t.Output()
			cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "MPOOL") })
			cmd.Env = append(cmd.Env, "MPOOL_SM_DIR="+segments)
			got, err := cmd.Output()
			testenv.Must(t, err)
			want, err := os.ReadFile(filepath.Join(cmd.Dir, "output.txt"))
			if testenv.Must(t, err); !bytes.Equal(got, want) {
				t.Errorf("it printed:\n%s\nwhen released, it printed:\n%s", got, want)
			}
			if left, err := os.ReadDir(segments); err != nil || len(left) > 0 {
				t.Errorf("left behind: %v (error: %v)", left, err)
			}
		})
	}
}
