package segment

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
)

const peerVariable = "SEGMENT_TEST_PEER"

func TestMain(m *testing.M) {
	if os.Getenv(peerVariable) == "" {
		os.Exit(m.Run())
	}
	var state peerState
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		verb, arg, _ := strings.Cut(lines.Text(), " ")
		answer, err := state.obey(verb, arg)
		if err != nil {
			answer = "error: " + err.Error()
		}
		fmt.Printf("%q\n", answer)
	}
}

// peerState is what a child process holds between commands.
type peerState struct{ s *Segment }

func (p *peerState) obey(verb, arg string) (answer any, err error) {
	n, _ := strconv.Atoi(arg)
	switch verb {
	case "create": // in a directory, or with System V if none is given
		o := Options{DataSize: 2 << 20, Dir: arg}
		if arg == "" {
			o.Backing = SystemV
		}
		if p.s, err = Create(o); err != nil {
			return nil, err
		}
		return p.s.Descriptor().String(), nil
	case "named":
		p.s, err = Create(Options{DataSize: 2 << 20, Dir: filepath.Dir(arg), Name: filepath.Base(arg)})
		return "", err
	case "attach":
		d, err := ParseDescriptor(arg)
		if err == nil {
			p.s, err = Attach(d)
		}
		return "", err
	case "close":
		return "", p.s.Close()
	case "wait":
		return "", p.s.UnlinkAfter(context.Background(), n)
	case "control":
		return string(p.s.Control()[:n]), nil
	case "read":
		return string(p.s.Data()[:n]), nil
	case "write":
		copy(p.s.Data(), arg)
		return "", nil
	case "misalignment":
		return strconv.Itoa(int(raw.Addr(p.s.Data()) % uintptr(n))), nil
	case "drain": // adds one to every byte that it is granted
		for {
			mem, _, err := p.s.Alloc(1, 1)
			if errors.Is(err, mpool.ErrNoMemory) {
				return "", nil
			} else if err != nil {
				return nil, err
			}
			mem[0]++
		}
	case "nofile":
		return "", syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: uint64(n), Max: uint64(n)})
	case "tmpfs":
		return "", syscall.Mount("tmpfs", arg, "tmpfs", 0, "size=3m")
	case "count":
		entries, err := os.ReadDir(arg)
		return strconv.Itoa(len(entries)), err
	}
	return nil, fmt.Errorf("unknown command %q", verb)
}

// peer is a child process that obeys commands.
type peer struct {
	t   *testing.T
	cmd *exec.Cmd
	in  io.Writer
	out *bufio.Reader
}

func tryPeer(t *testing.T, attributes *syscall.SysProcAttr) (*peer, error) {
	t.Helper()
	cmd := exec.Command("/proc/self/exe")
	cmd.Env, cmd.Stderr, cmd.SysProcAttr = append(os.Environ(), peerVariable+"=1"), os.Stderr, attributes
	in, err := cmd.StdinPipe()
	testenv.Must(t, err)
	out, err := cmd.StdoutPipe()
	testenv.Must(t, err)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &peer{t, cmd, in, bufio.NewReader(out)}
	t.Cleanup(p.kill)
	return p, nil
}

func startPeer(t *testing.T) *peer {
	t.Helper()
	p, err := tryPeer(t, nil)
	testenv.Must(t, err)
	return p
}

func (p *peer) kill() {
	_ = p.cmd.Process.Kill() // it may have been killed before
	_ = p.cmd.Wait()
}

func (p *peer) send(words ...any) { fmt.Fprintln(p.in, words...) }

func (p *peer) answer() (answer string) {
	p.t.Helper()
	_, err := fmt.Fscanf(p.out, "%q\n", &answer)
	testenv.Must(p.t, err)
	return answer
}

func (p *peer) ask(words ...any) string {
	p.t.Helper()
	p.send(words...)
	return p.answer()
}

func (p *peer) expect(want string, words ...any) {
	p.t.Helper()
	if got := p.ask(words...); got != want {
		p.t.Fatalf("%v: got %q, want %q", words, got, want)
	}
}

func (p *peer) create(dir string) Descriptor {
	p.t.Helper()
	d, err := ParseDescriptor(p.ask("create", dir))
	testenv.Must(p.t, err)
	return d
}

// eachBacking runs a test with options that choose each backing in turn.
func eachBacking(t *testing.T, test func(*testing.T, Options)) {
	t.Run("file", func(t *testing.T) { test(t, Options{Dir: t.TempDir()}) })
	t.Run("sysv", func(t *testing.T) { test(t, Options{Backing: SystemV}) })
}

// kept closes a segment when the test ends.
func kept(t *testing.T) func(*Segment, error) *Segment {
	return func(s *Segment, err error) *Segment {
		t.Helper()
		testenv.Must(t, err)
		t.Cleanup(func() { testenv.Must(t, s.Close()) })
		return s
	}
}

// exists asks the kernel whether d's file or System V segment is there.
func exists(t *testing.T, d Descriptor) bool {
	t.Helper()
	if d.backing == File {
		_, err := os.Lstat(d.path)
		return err == nil
	}
	for line := range strings.Lines(string(read(t, "/proc/sysvipc/shm"))) {
		if strings.Fields(line)[1] == strconv.Itoa(d.shmID) {
			return true
		}
	}
	return false
}
