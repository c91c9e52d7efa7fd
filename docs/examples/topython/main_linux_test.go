package main

import (
	"context"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
)

func TestPythonReceivesWhatGoSentBeforeItLeft(t *testing.T) {
	testenv.Long(t)
	const python = "/usr/bin/python3"
	if exec.Command(python, "-c", "import numpy").Run() != nil {
		testenv.Missing(t, "numpy for %s: apt-get install python3-numpy", python)
	}
	testenv.WithPrivateMounts(t, func() {
		library := testenv.Library(t)
		testenv.Must(t, syscall.Mount("tmpfs", "/dev/shm", "tmpfs", 0, "")) // the pool's name is fixed
		main()

		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		cmd := exec.CommandContext(ctx, python, "-B", "receive.py")
		cmd.Env = append(os.Environ(), "MCAPOOL_LIBRARY="+library, "PYTHONPATH=../../../python")
		if out, err := cmd.CombinedOutput(); err != nil || string(out) != "[1. 2. 3.]\n" {
			t.Errorf("Python printed (error: %v):\n%s", err, out)
		}
		if left, err := os.ReadDir("/dev/shm"); err != nil || len(left) > 0 {
			t.Errorf("left behind: %v (error: %v)", left, err)
		}
	})
}
