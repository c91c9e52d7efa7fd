package crash

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const (
	roleVariable   = "CRASH_TEST_ROLE"
	ordersVariable = "CRASH_TEST_ORDERS"

	// hangLimit is how long anything may take before it counts as hung.
	hangLimit = 30 * time.Second
)

// roles are what the test binary can be run as, by name.
var roles = map[string]func(orders []byte){}

// role registers play, and returns what makes a command that runs it.
func role[T any](name string, play func(T)) func(T) *exec.Cmd {
	roles[name] = func(text []byte) {
		var orders T
		ok(json.Unmarshal(text, &orders))
		play(orders)
	}
	return func(orders T) *exec.Cmd {
		cmd := exec.Command(must(os.Executable()))
		cmd.Env = append(os.Environ(), roleVariable+"="+name, ordersVariable+"="+string(must(json.Marshal(orders))))
		return cmd
	}
}

func TestMain(m *testing.M) {
	if name := os.Getenv(roleVariable); name != "" {
		roles[name]([]byte(os.Getenv(ordersVariable)))
		return
	}
	m.Run()
}

// Parents and children run the same checks, so a check fails by panicking: that
// ends a child with its stack, and attempt catches it in the parent.
type failure struct{ error }

func failf(format string, args ...any) { panic(failure{fmt.Errorf(format, args...)}) }

func ok(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](v T, err error) T {
	ok(err)
	return v
}

// begin runs f on a goroutine of its own, and delivers its failure or nil.
func begin(f func()) <-chan error {
	done := make(chan error, 1)
	go func() {
		defer func() {
			switch r := recover().(type) {
			case nil:
				done <- nil
			case failure:
				done <- r.error
			default:
				panic(r)
			}
		}()
		f()
	}()
	return done
}

// attempt returns f's failure, or an error if f hangs.
func attempt(f func()) error {
	select {
	case err := <-begin(f):
		return err
	case <-time.After(hangLimit):
		return fmt.Errorf("hung for %v", hangLimit)
	}
}

// process is a child, which is ended at the latest when the test binary is.
type process struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *bufio.Scanner
	stderr bytes.Buffer
	wait   func() error
}

func start(cmd *exec.Cmd) *process {
	p := &process{cmd: cmd, stdin: must(cmd.StdinPipe()), stdout: bufio.NewScanner(must(cmd.StdoutPipe())), wait: sync.OnceValue(cmd.Wait)}
	cmd.Stderr = &p.stderr
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr))
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	ok(cmd.Start())
	return p
}

// stopped waits until all of p's threads have stopped, or else p has exited.
func (p *process) stopped() bool {
	const cldStopped = 5
	for {
		var info unix.Siginfo
		err := unix.Waitid(unix.P_PID, p.cmd.Process.Pid, &info, unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil)
		if granted(err, unix.EINTR) {
			return info.Code == cldStopped
		}
	}
}

func (p *process) signal(s syscall.Signal) { ok(p.cmd.Process.Signal(s)) }

// discard ends p in whatever state it is. Its locks are gone on return.
func (p *process) discard() {
	_ = p.cmd.Process.Kill() // it may have exited
	_ = p.wait()
}

// kill is discard for a process that should have been alive and content.
func (p *process) kill() {
	p.discard()
	if status := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGKILL || p.stderr.Len() > 0 {
		p.blame()
	}
}

// finish waits for p to exit in good order.
func (p *process) finish() {
	if p.wait() != nil {
		p.blame()
	}
}

func (p *process) blame() {
	failf("the child failed, or hung and was sent SIGQUIT: %v:\n%.8000s", p.wait(), &p.stderr)
}
