package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
)

const (
	// asProgram makes the test binary be mpoolctl. Both of the demo's processes
	// are then under the race detector whenever the tests are.
	asProgram = "TEST_AS_MPOOLCTL"
	patience  = 30 * time.Second
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(asSender); dir != "" {
		sendAndExit(dir)
		return
	}
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	if testenv.Role() == rawCreator {
		createRawAndWait(os.Args[1], os.Args[2])
	}
	if testenv.Role() == waiter {
		waitForEverything()
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "MPOOL") {
			_ = os.Unsetenv(name)
		}
	}
	// A child inherits an ignored signal, as under nohup, but not a handled one.
	if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	m.Run()
}

// run is one mpoolctl, in a process group of its own as under a shell.
type run struct {
	*exec.Cmd
	t              *testing.T
	segments       string
	stdout, stderr output
}

// output can be read while the process writes it.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// mpoolctl prepares a run whose shared segments go in a fresh directory.
func mpoolctl(t *testing.T, args ...string) *run {
	t.Helper()
	self, err := os.Executable()
	testenv.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	r := &run{Cmd: exec.CommandContext(ctx, self, args...), t: t, segments: t.TempDir()}
	r.Env = append(os.Environ(), asProgram+"=1", "GORACE=atexit_sleep_ms=0")
	r.Stdout, r.Stderr = &r.stdout, &r.stderr
	r.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	r.Cancel = func() error { return syscall.Kill(-r.Process.Pid, syscall.SIGKILL) }
	return r
}

func (r *run) start() *run {
	r.t.Helper()
	r.Env = append(r.Env, "MPOOL_SM_DIR="+r.segments)
	testenv.Must(r.t, r.Start())
	r.t.Cleanup(func() {
		if r.ProcessState == nil {
			_ = r.Wait() // The test's context has ended, which kills the group.
		}
	})
	return r
}

// exits waits for the given status, or -1 for death by a signal.
func (r *run) exits(status int) *run {
	r.t.Helper()
	if r.Process == nil {
		r.start()
	}
	if err := r.Wait(); r.ProcessState.ExitCode() != status {
		r.t.Fatalf("exit status %d (%v), want %d\n%s%s", r.ProcessState.ExitCode(), err, status, &r.stdout, &r.stderr)
	}
	return r
}

func (r *run) leavesNothing() *run {
	r.t.Helper()
	if left := r.files(); len(left) > 0 {
		r.t.Errorf("files left behind: %v", left)
	}
	if err := syscall.Kill(-r.Process.Pid, 0); !errors.Is(err, syscall.ESRCH) {
		r.t.Errorf("a process is left in the group (%v)", err)
		_ = r.Cancel()
	}
	return r
}

func (r *run) files() []os.DirEntry {
	r.t.Helper()
	entries, err := os.ReadDir(r.segments)
	testenv.Must(r.t, err)
	return entries
}

// says wants each pattern to match the standard output and error together.
func (r *run) says(patterns ...string) *run {
	r.t.Helper()
	text := r.stdout.String() + r.stderr.String()
	missing := slices.DeleteFunc(patterns, func(p string) bool { return regexp.MustCompile("(?m)" + p).MatchString(text) })
	if len(missing) > 0 {
		r.t.Errorf("no match for %q in:\n%s", missing, text)
	}
	return r
}

// consumer returns the second process's id, once the demo has printed it.
func (r *run) consumer() (pid int) {
	r.t.Helper()
	eventually(r.t, "the demo to name its consumer", func() bool {
		_, rest, _ := strings.Cut(r.stdout.String(), "to process ")
		_, err := fmt.Sscan(rest, &pid)
		return err == nil
	})
	return pid
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func writeFile(t *testing.T, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	testenv.Must(t, os.WriteFile(path, data, 0o600))
	return path
}
