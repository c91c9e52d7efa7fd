package child

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// drainTime bounds the wait for output that a dead plugin's descendants hold open.
const drainTime = 200 * time.Millisecond

// runner is a go-plugin Runner. Unlike go-plugin's own, it runs a descriptor,
// keeps the host's standard input to itself, and ends the whole process group.
type runner struct {
	path       string
	executable *executable
	logger     *slog.Logger
	env        []string
	socketDir  string
	socket     string // set by the handshake

	cmd             *exec.Cmd
	channel         *os.File
	stdout, stderr  *os.File
	handshake       io.ReadCloser            // all that go-plugin sees of stdout
	handshakeFields atomic.Pointer[[]string] // nil until there is a handshake
	preamble        Output                   // stdout before the handshake
	output          Output                   // stderr
	drained         chan struct{}
	exited          chan struct{}

	mu     sync.Mutex
	reaped bool // once set, the pid may be another process's
}

// hostEnv leaves out what a host that is itself a go-plugin plugin was told.
func hostEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return name == "PLUGIN_CLIENT_CERT" || name == "PLUGIN_MULTIPLEX_GRPC" || name == "PLUGIN_UNIX_SOCKET_GROUP"
	})
}

func (r *runner) Start(context.Context) (err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	r.channel = os.NewFile(uintptr(pair[0]), "channel")
	channel := os.NewFile(uintptr(pair[1]), "channel")
	var stdout, stderr *os.File
	defer func() { closeAll(channel, stdout, stderr) }()
	if r.stdout, stdout, err = os.Pipe(); err != nil {
		return err
	}
	if r.stderr, stderr, err = os.Pipe(); err != nil {
		return err
	}
	path, args := r.executable.command()
	cmd := &exec.Cmd{
		Path: path, Args: args,
		Env: append(hostEnv(), r.env...), Stdout: stdout, Stderr: stderr,
		ExtraFiles: []*os.File{channel, r.executable.file},
		// The signal ends a program that does not watch the channel yet. SIGKILL
		// would leave one that does no time to remove its socket.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM},
	}
	started := make(chan error)
	go func() {
		// Pdeathsig comes when the forking thread ends, so that thread stays here.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			r.reap(cmd)
		}
	}()
	if err := <-started; err != nil {
		return cmp.Or(errors.Unwrap(err), err) // the path in err may be the descriptor's
	}
	r.cmd, r.logger = cmd, r.logger.With("pid", cmd.Process.Pid)
	handshake, relay := io.Pipe()
	r.handshake = handshake
	go func() {
		defer close(r.drained)
		var reading sync.WaitGroup
		reading.Go(func() { r.relayHandshake(relay, r.stdout) })
		r.output.Copy(r.stderr, r.logger)
		reading.Wait()
	}()
	return nil
}

// handshakeStart matches how go-plugin's line begins, whatever its versions.
var handshakeStart = regexp.MustCompile(`\d\|\d+\|(unix|tcp)\|`)

// relayHandshake gives go-plugin the first five fields of the handshake, and logs
// all other output. go-plugin panics on a certificate in the sixth field, and stops
// reading at a line of 64 KiB, which would block the plugin.
func (r *runner) relayHandshake(relay io.WriteCloser, stdout io.Reader) {
	lines := bufio.NewReaderSize(stdout, maxLine)
	if line, ok := r.findHandshake(lines); ok {
		fields := strings.Split(line, "|")
		r.handshakeFields.Store(&fields)
		fmt.Fprintln(relay, strings.Join(fields[:min(len(fields), 5)], "|"))
	}
	_ = relay.Close() // a pipe in memory
	new(Output).Copy(lines, r.logger)
}

// findHandshake reads up to the handshake. That is in the middle of a line if what the
// plugin printed before it had no newline.
func (r *runner) findHandshake(lines *bufio.Reader) (handshake string, ok bool) {
	var line []byte
	for {
		part, more, err := lines.ReadLine()
		line = append(line, part...)
		done := len(line)
		if more {
			done = max(done-maxLine, 0) // a handshake that begins later may be incomplete
		}
		if at := handshakeStart.FindIndex(line); at != nil && at[0] < done {
			r.preamble.add(line[:at[0]], r.logger)
			return string(line[at[0]:]), true
		}
		r.preamble.add(line[:done], r.logger)
		if line = line[done:]; err != nil {
			return "", false
		}
	}
}

// tail returns the plugin's last output, as the end of a message.
func (r *runner) tail() string {
	tail := r.output.Tail("standard error")
	if r.handshakeFields.Load() == nil {
		tail = r.preamble.Tail("standard output") + tail
	}
	return tail
}

func (r *runner) reap(cmd *exec.Cmd) {
	// Until it is reaped, the process keeps its pid, so the group to kill is still its own.
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		err = unix.Waitid(unix.P_PID, cmd.Process.Pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil)
	}
	r.mu.Lock()
	if r.reaped = true; err == nil {
		_ = unix.Kill(-cmd.Process.Pid, unix.SIGKILL) // the group may be empty
	}
	r.mu.Unlock()
	_ = cmd.Wait() // ProcessState has the outcome
	for _, pipe := range []*os.File{r.stdout, r.stderr} {
		_ = pipe.SetReadDeadline(time.Now().Add(drainTime)) // fails only if it is closed
	}
	close(r.exited)
}

func (r *runner) Kill(context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cmd == nil || r.reaped {
		return nil
	}
	return r.cmd.Process.Kill()
}

// killed reports whether SIGKILL ended the process, which must have exited.
func (r *runner) killed() bool {
	state := r.cmd.ProcessState // nil if the host ignores SIGCHLD
	return state != nil && state.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL
}

func (r *runner) Wait(context.Context) error {
	<-r.exited
	return nil
}

func (r *runner) ID() string {
	if r.cmd == nil {
		return ""
	}
	return strconv.Itoa(r.cmd.Process.Pid)
}

func (r *runner) PluginToHost(network, address string) (string, string, error) {
	if network != "unix" || filepath.Dir(address) != r.socketDir {
		return "", "", fmt.Errorf("it listens on %.80q, not on a Unix socket in PLUGIN_UNIX_SOCKET_DIR", address)
	}
	r.socket = filepath.Join(r.socketDir, filepath.Base(address))
	return network, address, nil
}

func (*runner) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}

func (r *runner) Name() string                  { return r.path }
func (r *runner) Stdout() io.ReadCloser         { return r.handshake }
func (*runner) Stderr() io.ReadCloser           { return io.NopCloser(strings.NewReader("")) }
func (*runner) Diagnose(context.Context) string { return "" }

// closeAll closes files that buffer nothing, and may be nil or closed already.
func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}
