package shared

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

// hang is how long an answer may take before the peer counts as hung.
const hang = time.Minute

// peer is another process that serves requests.
type peer struct {
	t       *testing.T
	cmd     *exec.Cmd
	in      io.WriteCloser
	out     *os.File
	replies *json.Decoder
}

func start(t *testing.T, prepare ...func(*exec.Cmd)) *peer {
	t.Helper()
	p := &peer{t: t, cmd: testenv.Child(t, "peer")}
	out, theirs, err := os.Pipe()
	testenv.Must(t, err)
	p.in, err = p.cmd.StdinPipe()
	testenv.Must(t, err)
	p.out, p.replies = out, json.NewDecoder(out)
	p.cmd.Stdout, p.cmd.Stderr = theirs, os.Stderr
	for _, f := range prepare {
		f(p.cmd)
	}
	testenv.Must(t, errors.Join(p.cmd.Start(), theirs.Close()))
	t.Cleanup(func() {
		_ = p.cmd.Wait() // the end of the test has killed it
		testenv.Must(t, out.Close())
	})
	return p
}

// join starts a peer and has it open a pool.
func join(t *testing.T, options sm.Options, prepare ...func(*exec.Cmd)) *peer {
	t.Helper()
	p := start(t, prepare...)
	p.do(request{Op: opOpen, Options: options})
	return p
}

func (p *peer) send(q request) {
	p.t.Helper()
	testenv.Must(p.t, json.NewEncoder(p.in).Encode(q))
}

func (p *peer) receive() (reply, error) {
	p.t.Helper()
	var r reply
	testenv.Must(p.t, p.out.SetReadDeadline(time.Now().Add(hang)))
	if err := p.replies.Decode(&r); err != nil {
		p.t.Fatalf("the peer died or hangs: %v", err)
	}
	if r.Error == "" {
		return r, nil
	}
	err := errors.New(r.Error)
	for _, i := range r.Kinds {
		err = fmt.Errorf("%w%.0w", err, kinds[i])
	}
	return r, err
}

// await returns the reply to a request that must succeed.
func (p *peer) await() reply {
	p.t.Helper()
	r, err := p.receive()
	testenv.Must(p.t, err)
	return r
}

func (p *peer) try(q request) error {
	p.t.Helper()
	p.send(q)
	_, err := p.receive()
	return err
}

func (p *peer) do(q request) reply {
	p.t.Helper()
	p.send(q)
	return p.await()
}

// produce fills a new buffer, and shares or transfers it.
func (p *peer) produce(how operation, size int, with byte) mpool.Handle {
	p.t.Helper()
	p.do(request{Op: opAlloc, Size: size, Fill: with})
	return p.do(request{Op: how}).Handle
}

// consume imports a buffer, checks it and frees it.
func (p *peer) consume(h mpool.Handle, want byte) {
	p.t.Helper()
	p.do(request{Op: opImport, Handle: h})
	p.do(request{Op: opVerify, Fill: want})
	p.do(request{Op: opFree})
}

func (p *peer) kill() {
	p.t.Helper()
	testenv.Must(p.t, p.cmd.Process.Kill())
	_ = p.cmd.Wait() // it reports the signal
}

func (p *peer) stop() {
	p.t.Helper()
	testenv.Must(p.t, p.cmd.Process.Signal(syscall.SIGSTOP))
	for {
		var info unix.Siginfo
		if err := unix.Waitid(unix.P_PID, p.cmd.Process.Pid, &info, unix.WSTOPPED, nil); !errors.Is(err, unix.EINTR) {
			testenv.Must(p.t, err)
			return
		}
	}
}

func withEnv(variables ...string) func(*exec.Cmd) {
	return func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, variables...) }
}

func inNamespace(flags uintptr) func(*exec.Cmd) {
	return func(cmd *exec.Cmd) { cmd.SysProcAttr.Cloneflags, cmd.SysProcAttr.Pdeathsig = flags, 0 }
}

// wantMeeting checks whether a buffer from a reaches b.
func wantMeeting(t *testing.T, a, b *peer, want bool) {
	t.Helper()
	if h := a.produce(opTransfer, 100, 'm'); want {
		b.consume(h, 'm')
	} else {
		testenv.WantError(t, b.try(request{Op: opImport, Handle: h}), mpool.ErrStale, "another segment", "sm.name")
	}
}

func (p *peer) open(o sm.Options) *peer {
	p.t.Helper()
	p.do(request{Op: opOpen, Options: o})
	return p
}

func finalize(p *peer) {
	p.t.Helper()
	p.do(request{Op: opFinalize})
}
