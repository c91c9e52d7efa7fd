package daemon

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
)

func TestPeersNeedNoThreadAndLeaveNone(t *testing.T) {
	for cgo := range 2 {
		t.Run(fmt.Sprint("CGO_ENABLED=", cgo), func(t *testing.T) {
			program := build(t, cgo)
			// Only with cgo, and if the kernel allows it, do the peers have a thread between them.
			for limit, want := range map[string]int{"none": cgo, "SetMaxThreads": cgo, "RLIMIT_NPROC": 0, "pids.max": 0} {
				t.Run(limit, func(t *testing.T) {
					cmd := exec.CommandContext(t.Context(), program, limit)
					if limit == "pids.max" {
						cmd.Args = append(cmd.Args, pidsGroup(t))
					}
					cmd.Env = append(os.Environ(), "GOMAXPROCS=2")
					out, err := cmd.CombinedOutput()
					if err != nil || string(out) != fmt.Sprintln(want, 0) {
						t.Fatalf("want %d more threads while open and 0 afterwards (error: %v), got:\n%.600s", want, err, out)
					}
				})
			}
		})
	}
}

// build also checks that a program without cgo needs no C compiler and no C library.
func build(t *testing.T, cgo int) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "daemon")
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", path, "./testdata/daemon")
	cmd.Env = append(os.Environ(), fmt.Sprint("CGO_ENABLED=", cgo))
	if cgo == 0 {
		testenv.Long(t)
		cmd.Env = append(cmd.Env, "CC=false")
	} else {
		testenv.Program(t, "gcc", "gcc")
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	file, err := elf.Open(path)
	testenv.Must(t, err)
	if cgo == 0 && file.Section(".interp") != nil {
		t.Error("the program is linked dynamically")
	}
	testenv.Must(t, file.Close())
	return path
}

// pidsGroup makes a cgroup of either version that can limit its threads.
func pidsGroup(t *testing.T) string {
	t.Helper()
	testenv.Root(t)
	for _, root := range []string{"/sys/fs/cgroup/pids", "/sys/fs/cgroup"} {
		dir, err := os.MkdirTemp(root, "mcapool-test-")
		if err != nil {
			continue
		}
		t.Cleanup(func() { testenv.Must(t, os.Remove(dir)) })
		if _, err := os.Stat(filepath.Join(dir, "pids.max")); err == nil {
			return dir
		}
	}
	t.Skip("no cgroup with the pids controller can be made here; the kernel refuses as it does at RLIMIT_NPROC")
	return ""
}
