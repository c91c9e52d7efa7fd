package ucx

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
)

// The sender's exit statuses.
const (
	lacking      = 3 // the machine cannot run the case
	addressTaken = 4 // something else was mapped where the case needed a gap
)

func TestADeviceBehindUCXSendsTheBytesThatWereWritten(t *testing.T) {
	testenv.Long(t)
	testenv.Program(t, "gcc", "gcc")
	if exec.Command("gcc", "-E", "-include", "ucs/memory/rcache.h", "-xc", os.DevNull).Run() != nil {
		testenv.Missing(t, "UCX's headers: apt-get install libucx-dev")
	}
	dir := t.TempDir()
	sender := filepath.Join(dir, "sender")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", sender, "./testdata/sender")
	build.Env = append(os.Environ(), "CGO_ENABLED=1")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	_, err := testenv.BuildPlugin(dir, "memfd")
	testenv.Must(t, errors.Join(err, os.Chmod(dir, 0o700)))
	cases, err := exec.Command(sender).Output()
	testenv.Must(t, err)
	if len(cases) == 0 {
		t.Fatal("the sender lists no cases")
	}

	// The kernel refuses to pin a file on disk.
	inMemory, err := os.MkdirTemp("/dev/shm", "ucx-test-")
	testenv.Must(t, err)
	defer func() { testenv.Must(t, os.RemoveAll(inMemory)) }()

	for name := range strings.FieldsSeq(string(cases)) {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			cmd := exec.CommandContext(ctx, sender, name, inMemory)
			out, err := cmd.CombinedOutput()
			for tries := 1; cmd.ProcessState.ExitCode() == addressTaken && tries < 10; tries++ {
				cmd = exec.CommandContext(ctx, sender, name, inMemory)
				out, err = cmd.CombinedOutput()
			}
			if cmd.ProcessState.ExitCode() == lacking {
				testenv.Missing(t, "%s", out)
			}
			if err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
		})
	}
}
