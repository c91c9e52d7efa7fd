package testenv

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

const roleVariable = "MCAPOOL_TEST_ROLE"

// Role returns what [Child] started this process to be, or "".
func Role() string { return os.Getenv(roleVariable) }

// Child returns a command that runs the test binary again. TestMain should ask
// for the [Role]. The child is killed when the test ends.
func Child(tb testing.TB, role string, args ...string) *exec.Cmd {
	tb.Helper()
	// Unlike the binary's own path, this one works for every user.
	cmd := exec.CommandContext(tb.Context(), "/proc/self/exe", args...)
	cmd.Env = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// Root is for tests that act as other users.
func Root(tb testing.TB) {
	tb.Helper()
	if os.Geteuid() != 0 {
		Missing(tb, "root, to act as other users and to make namespaces: run the tests with sudo")
	}
}

// Namespaces is for tests that start children in mount, PID or UTS namespaces.
func Namespaces(tb testing.TB) {
	tb.Helper()
	Root(tb)
	probe := exec.Command("true")
	probe.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS, Unshareflags: syscall.CLONE_NEWNS}
	if err := probe.Run(); err != nil {
		Missing(tb, "namespaces (%v): give the container CAP_SYS_ADMIN", err)
	}
}

// WithPrivateMounts runs body in a new process whose mounts nobody else sees. That
// process starts t's test afresh, so the call should be all that t does.
func WithPrivateMounts(t *testing.T, body func()) {
	t.Helper()
	if Role() == "" {
		Namespaces(t)
	}
	again(t, "private-mounts", syscall.CLONE_NEWNS, body)
}

// InOwnProcess is the same for a body that changes or measures the whole process.
func InOwnProcess(t *testing.T, body func()) {
	t.Helper()
	again(t, "own-process", 0, body)
}

func again(t *testing.T, role string, unshare uintptr, body func()) {
	t.Helper()
	if Role() == role {
		body()
		return
	}
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	cmd := Child(t, role, "-test.v", "-test.timeout=2m", "-test.run="+pattern)
	cmd.SysProcAttr.Unshareflags = unshare
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()+" ") {
		t.Fatalf("as %s (error: %v):\n%s", role, err, out)
	}
}
