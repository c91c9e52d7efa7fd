package inference

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
)

const (
	group  = 61000              // all that the stages' users have in common
	python = "/usr/bin/python3" // which every user may run
)

// install puts the programs where other users can run them. It returns that directory, and
// a sticky one for the segment.
func install(t *testing.T) (dir, segments string) {
	library, checkout := testenv.Library(t), testenv.Checkout(t)
	if exec.Command(python, "-c", "import numpy").Run() != nil {
		testenv.Missing(t, "numpy for %s: apt-get install python3-numpy", python)
	}
	dir, segments = tempDir(t, "", 0o755), tempDir(t, "/dev/shm", os.ModeSticky|0o777)
	testenv.Must(t, testenv.Install(filepath.Join(dir, "server"), "docs/examples/inference/server"))
	for _, args := range [][]string{
		{"cp", "-R", library, checkout + "/python/mcapool", "pools.yaml", "worker.py", "recorder.py", "preview.py", dir},
		{testenv.Program(t, "gcc", "gcc"), "-std=c99", "-O2", "-Wall", "-Wextra", "-Werror", "-I", checkout + "/cmd/libmcapool",
			"-o", dir + "/camera", "camera/camera.c", library},
		{python, "-m", "compileall", "-q", dir + "/mcapool"},
		{"chmod", "-R", "a+rX", dir},
	} {
		if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", args, err, out)
		}
	}
	return dir, segments
}

func tempDir(t *testing.T, parent string, mode os.FileMode) string {
	dir, err := os.MkdirTemp(parent, "inference-")
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, os.RemoveAll(dir)) })
	testenv.Must(t, os.Chmod(dir, mode))
	return dir
}

// A stage is a program that runs as a user of its own, in new PID and mount namespaces.
type stage struct {
	dir, segments string
	user          uint32
	args          []string

	cmd            *exec.Cmd
	stdout, stderr output // of all its processes
}

func (s *stage) start(t *testing.T) {
	s.cmd = exec.Command(s.args[0], s.args[1:]...)
	s.cmd.Dir, s.cmd.Stdout, s.cmd.Stderr = s.dir, &s.stdout, &s.stderr
	s.cmd.Env = []string{
		"MPOOL_SM_DIR=" + s.segments, fmt.Sprint("MPOOL_SM_GROUP=", group),
		"LD_LIBRARY_PATH=" + s.dir, "MCAPOOL_LIBRARY=" + s.dir + "/libmcapool.so.1", "OPENBLAS_NUM_THREADS=1",
	}
	s.cmd.SysProcAttr = &syscall.SysProcAttr{
		Credential:   &syscall.Credential{Uid: s.user, Gid: s.user, Groups: []uint32{group}},
		Cloneflags:   syscall.CLONE_NEWPID,
		Unshareflags: syscall.CLONE_NEWNS,
		Pdeathsig:    syscall.SIGKILL,
	}
	testenv.Must(t, s.cmd.Start())
}

// kill fails the test if the process had ended by itself, or has complained.
func (s *stage) kill(t *testing.T) {
	if s.cmd.Process == nil || s.cmd.ProcessState != nil {
		return
	}
	testenv.Must(t, s.cmd.Process.Kill())
	err := s.cmd.Wait()
	if complaints := s.stderr.lines(); s.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL || len(complaints) > 0 {
		t.Errorf("%v: %v\n%s", s.args, err, strings.Join(complaints, "\n"))
	}
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

// lines returns those that are complete.
func (o *output) lines() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	lines := strings.Split(o.text.String(), "\n")
	return lines[:len(lines)-1]
}
