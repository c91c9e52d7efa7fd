package arrow

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
)

func pythonWith(t *testing.T, module, remedy string) string {
	t.Helper()
	for _, python := range []string{os.Getenv("PYTHON"), "python3", "/usr/bin/python3"} {
		if exec.Command(python, "-c", "import "+module).Run() == nil {
			return python
		}
	}
	testenv.Missing(t, "no Python has %s: %s, or set PYTHON to one that has it", module, remedy)
	return ""
}

// Python builds its arrays once. The second line can differ from the first only
// if they are Go's memory, not a copy of it.
func TestPythonSeesWhatGoWritesAfterTheArraysAreMade(t *testing.T) {
	program := filepath.Join(t.TempDir(), "topython")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", program, "./topython").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, c := range []struct{ module, remedy, want string }{
		{"pyarrow", "install micromamba and run make arrow", `
{'id': [1, 2, 3], 'score': [0.5, 1.5, 2.5], 'label': ['cat', None, 'dog']}
{'id': [100, 2, 3], 'score': [9.5, 1.5, 2.5], 'label': ['owl', None, 'dog']}
`},
		{"numpy", "install python3-numpy", `
{'id': [1, 2, 3], 'score': [0.5, 1.5, 2.5]}
{'id': [100, 2, 3], 'score': [9.5, 1.5, 2.5]}
`},
	} {
		t.Run(c.module, func(t *testing.T) {
			python := pythonWith(t, c.module, c.remedy)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			cmd := exec.CommandContext(ctx, program, python, "-B", "topython/with_"+c.module+".py")
			cmd.WaitDelay = time.Second
			var stderr strings.Builder
			cmd.Stderr = &stderr
			if out, err := cmd.Output(); err != nil || "\n"+string(out) != c.want {
				t.Errorf("got (error: %v):\n%s%swant:%s", err, out, &stderr, c.want)
			}
		})
	}
}

func TestThePythonPassesMypy(t *testing.T) {
	mypy := testenv.Program(t, "mypy", "mypy")
	if out, err := exec.Command(mypy, "--cache-dir", os.DevNull).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
