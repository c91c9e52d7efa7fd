package soak

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool/sm"
)

// process is the director's end of a worker. A worker fails by panicking.
type process struct {
	cmd     *exec.Cmd
	orders  io.Writer
	answers chan answer
	stderr  bytes.Buffer
	ended   chan struct{}
}

func (r *round) start(victim bool) *process {
	p := &process{cmd: testenv.Child(r.owner, workerRole), answers: make(chan answer, 1), ended: make(chan struct{})}
	// The filter slows a worker, so victims go without it when they can.
	filtered := !victim || slices.Contains(r.orders.Faults, failingCalls)
	if filtered {
		p.cmd.Args = append(p.cmd.Args, filterArgument)
	}
	p.cmd.Cancel = nil // the director's cleanup ends the survivor
	p.cmd.Env = append(p.cmd.Env, "TMPDIR="+filepath.Join(r.tmpfs, homeOf(victim)),
		"GORACE=halt_on_error=1", "MALLOC_ARENA_MAX=1") // so that libc makes no mappings of its own
	p.cmd.ExtraFiles = []*os.File{r.boardFile}
	p.cmd.Stderr = &p.stderr
	if victim && r.unnamed != nil {
		testenv.Must(r.t, sm.Export(r.unnamed, p.cmd))
	}
	var err error
	p.orders, err = p.cmd.StdinPipe()
	testenv.Must(r.t, err)
	stdout, err := p.cmd.StdoutPipe()
	testenv.Must(r.t, err)
	testenv.Must(r.t, p.cmd.Start())
	go func() {
		defer close(p.ended)
		for answers := json.NewDecoder(stdout); ; {
			var a answer
			if answers.Decode(&a) != nil {
				_ = p.cmd.Wait() // ProcessState has the outcome
				return
			}
			p.answers <- a
		}
	}()
	if hello := p.await(r.t); filtered {
		r.adopt(p, hello, victim)
	}
	return p
}

// adopt takes over the listener of p's filter.
func (r *round) adopt(p *process, hello answer, victim bool) {
	listener, err := takeDescriptor(p.pid(), hello.Listener)
	if hello.Problem != "" {
		err = errors.New(hello.Problem)
	}
	if err != nil {
		p.end()
		testenv.Missing(r.t, "seccomp's user notification and pidfd_getfd (%v): use Linux 5.19, and give the container CAP_SYS_PTRACE", err)
	}
	go r.supervise(listener, victim, rand.New(rand.NewPCG(r.rng.Uint64(), 0)))
}

func takeDescriptor(pid, fd int) (int, error) {
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return 0, err
	}
	defer func() { _ = unix.Close(process) }()
	return unix.PidfdGetfd(process, fd, 0)
}

func (p *process) pid() int { return p.cmd.Process.Pid }

func (p *process) tell(t *testing.T, o orders) {
	if json.NewEncoder(p.orders).Encode(o) != nil {
		<-p.ended
		p.check(t)
	}
}

func (p *process) await(t *testing.T) (a answer) {
	select {
	case a = <-p.answers:
		return a
	case <-time.After(3 * hangLimit):
		_ = p.cmd.Process.Signal(unix.SIGQUIT) // it may have just ended
	case <-p.ended:
	}
	<-p.ended
	p.check(t)
	return a
}

// check ends the scenario if the worker has ended.
func (p *process) check(t *testing.T) {
	select {
	case <-p.ended:
		t.Fatalf("the worker failed or hung (%v):\n%.20000s", p.cmd.ProcessState, &p.stderr)
	default:
	}
}

func (p *process) end() {
	_ = p.cmd.Process.Kill() // it may have ended
	<-p.ended
}

// verbsWarning is what libibverbs itself prints when a failing call keeps it from reading sysfs.
var verbsWarning = regexp.MustCompile(`(?m)^libibverbs: Warning: .*\n`)

// kill is end for a worker that should have been alive and content.
func (p *process) kill(t *testing.T) {
	if p.end(); p.cmd.ProcessState.String() != "signal: killed" || len(verbsWarning.ReplaceAll(p.stderr.Bytes(), nil)) > 0 {
		t.Errorf("a worker failed (%v):\n%.20000s", p.cmd.ProcessState, &p.stderr)
	}
}
