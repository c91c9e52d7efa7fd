package child

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	gorunner "github.com/hashicorp/go-plugin/runner"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/mcapool/mcapool/internal/pins"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/plugin/internal/pluginv1"
	"github.com/mcapool/mcapool/mpool/plugin/internal/wire"
)

const (
	// exitTime is how long a plugin whose connection broke has to show its own exit status.
	exitTime = 200 * time.Millisecond
	// maxAnswer bounds what a plugin can make the host allocate.
	maxAnswer = 256 << 10
)

// A Program says how to start a plugin.
type Program struct {
	Path    string // absolute
	SHA256  []byte // nil accepts any
	Timeout time.Duration
	Logger  *slog.Logger
}

// Errorf returns an error of the given kind that names the executable.
func (p Program) Errorf(kind error, format string, args ...any) error {
	return fmt.Errorf("%w: plugin %s %w", kind, Printable(p.Path), fmt.Errorf(format, args...))
}

// A Process is one run of a plugin. Its goroutines, time limits and calls stay outside
// any bubble of testing/synctest, since the plugin does.
type Process struct {
	Program
	RPC  pluginv1.ProviderClient
	Pins pins.Owner

	runner    *runner
	client    *goplugin.Client
	gone      chan struct{} // closed once nothing is left of the process
	exitErr   error         // set by then
	fileFault string        // what about its file may have kept it from the handshake

	mu         sync.Mutex
	killReason string // why the host killed it
	stopping   bool
	conns      []*grpc.ClientConn
}

// Start runs the plugin and connects to it.
func (p Program) Start() (c *Process, err error) {
	proc.Outside(func() { c, err = p.start() })
	return c, err
}

func (p Program) start() (*Process, error) {
	if err := sys.ReserveStdio(); err != nil {
		return nil, err
	}
	executable, err := openExecutable(p.Path, p.SHA256)
	if err != nil {
		return nil, p.Errorf(mpool.ErrUnavailable, "%w", err)
	}
	defer closeAll(executable.file)
	r := &runner{
		path: p.Path, executable: executable, logger: p.Logger.With("plugin", p.Path),
		drained: make(chan struct{}), exited: make(chan struct{}),
	}
	c := &Process{Program: p, runner: r, gone: make(chan struct{})}
	c.client = goplugin.NewClient(&goplugin.ClientConfig{
		HandshakeConfig:  wire.Handshake,
		Plugins:          wire.Plugins(nil),
		AllowedProtocols: []goplugin.Protocol{goplugin.ProtocolGRPC},
		StartTimeout:     p.Timeout,
		SkipHostEnv:      true,
		Logger:           hclog.NewNullLogger(),
		UnixSocketConfig: &goplugin.UnixSocketConfig{TempDir: socketParent()},
		GRPCDialOptions: []grpc.DialOption{
			grpc.WithIdleTimeout(0), grpc.WithStreamInterceptor(c.recordConn),
			grpc.WithMaxHeaderListSize(maxAnswer), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxAnswer)),
		},
		RunnerFunc: func(_ hclog.Logger, cmd *exec.Cmd, socketDir string) (gorunner.Runner, error) {
			r.env, r.socketDir = cmd.Env, socketDir
			return r, nil
		},
	})
	deadline := time.Now().Add(p.Timeout)
	_, err = c.client.Start()
	if r.cmd == nil {
		closeAll(r.channel, r.stdout, r.stderr)
		removeSocketDir(r.socketDir, "")
		if r.socketDir == "" {
			return nil, p.Errorf(mpool.ErrUnavailable, "cannot be started: %w: its socket needs a directory: set TMPDIR to one that this user can write to", err)
		}
		return nil, p.Errorf(mpool.ErrUnavailable, "cannot be started: %w", executable.explainStart(err))
	}
	if err != nil {
		c.fileFault = executable.explainExit()
		c.killReason = c.explainHandshake(err, deadline)
	} else {
		err = c.connect(deadline)
	}
	go c.watch()
	if err != nil {
		return nil, c.Kill("")
	}
	r.logger.Debug("plugin started")
	return c, nil
}

// explainHandshake says why the handshake failed, or "" if the exit status explains it.
func (c *Process) explainHandshake(err error, deadline time.Time) string {
	switch fields := c.runner.greeting.Load(); {
	case !time.Now().Before(deadline):
		return c.timedOut("the handshake") + ": check that it is an mpool plugin, or allow it more time"
	case fields == nil:
		return ""
	case len(*fields) >= 4 && !slices.Equal((*fields)[:2], []string{fmt.Sprint(goplugin.CoreProtocolVersion), fmt.Sprint(wire.Handshake.ProtocolVersion)}):
		return "speaks another protocol version: build it and this program with the same mcapool (" + Printable(err.Error()) + ")"
	}
	return "is not an mpool plugin: " + Printable(err.Error())
}

func (c *Process) connect(deadline time.Time) error {
	// go-plugin connects without a deadline.
	watchdog := time.AfterFunc(time.Until(deadline), func() { c.sendKill(c.timedOut("the connection")) })
	defer watchdog.Stop()
	protocol, err := c.client.Client()
	if err != nil {
		return err
	}
	service, err := protocol.Dispense(wire.Service)
	c.RPC, _ = service.(pluginv1.ProviderClient)
	return err
}

// recordConn records each connection, as go-plugin opens its first streams, so that
// watch can close it. If the plugin has already ended, go-plugin drops the
// connection without closing it, and gRPC would redial for ever.
func (c *Process) recordConn(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string,
	open grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	c.mu.Lock()
	c.conns = append(c.conns, conn)
	c.mu.Unlock()
	return open(ctx, desc, conn, method, options...)
}

func (c *Process) closeConns() {
	c.mu.Lock()
	conns := c.conns
	c.mu.Unlock()
	for _, conn := range conns {
		_ = conn.Close() // most are closed already
	}
}

func (c *Process) timedOut(what string) string {
	return fmt.Sprintf("did not answer %s within %v (plugin.timeout), and was killed", what, c.Timeout)
}

// watch cleans up after the process, however it ends.
func (c *Process) watch() {
	r := c.runner
	<-r.exited
	count, bytes := c.Pins.MarkDead()
	<-r.drained
	c.mu.Lock()
	how := cmp.Or(c.killReason, fmt.Sprintf("ended (%v)", r.cmd.ProcessState))
	expected := c.stopping && c.killReason == ""
	if c.RPC == nil && c.killReason == "" {
		how += " before the handshake"
		if c.fileFault != "" {
			how += ": " + c.fileFault
		} else if r.killed() { // go-plugin kills a process whose handshake it cannot read
			how += ", as happens to one that closes its standard output or redirects it"
		}
	}
	c.mu.Unlock()
	c.exitErr = c.Errorf(mpool.ErrUnavailable, "%s%s", how, r.tail())
	c.client.Kill()
	c.closeConns()
	closeAll(r.channel, r.stdout, r.stderr)
	removeSocketDir(r.socketDir, r.socket) // go-plugin tries once, and ignores a failure
	if expected {
		r.logger.Debug("plugin stopped")
	} else {
		r.logger.Error("plugin died", "cause", how)
	}
	if count > 0 {
		r.logger.Error("pins died with the plugin: its regions grant no more buffers, and go when theirs are freed", "pins", count, "bytes", bytes)
	}
	close(c.gone)
}

// sendKill records the reason and sends SIGKILL, unless the process has exited.
func (c *Process) sendKill(reason string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case <-c.runner.exited:
	default:
		c.killReason = cmp.Or(c.killReason, reason)
		_ = c.runner.Kill(context.Background()) // it may have just ended
	}
}

// Kill ends the process, and returns how it ended. The reason completes a
// sentence whose subject is the plugin, such as "was killed, since ...".
func (c *Process) Kill(reason string) error {
	c.sendKill(reason)
	if !await(c.gone, c.Timeout+exitTime+drainTime) {
		// It is stuck in the kernel, and its keys cannot be trusted any longer.
		c.Pins.MarkDead()
		return c.Errorf(mpool.ErrUnavailable, "%s, but has not ended%s", cmp.Or(reason, "was killed"), c.runner.tail())
	}
	return c.exitErr
}

func await(event <-chan struct{}, limit time.Duration) (happened bool) {
	proc.Outside(func() {
		select {
		case <-event:
			happened = true
		case <-time.After(limit):
		}
	})
	return happened
}

// Lost reports whether the process has ended or been killed.
func (c *Process) Lost() bool {
	select {
	case <-c.runner.exited:
		return true
	default:
		return c.Killed()
	}
}

// Killed reports whether the host had to end the process.
func (c *Process) Killed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.killReason != ""
}

// Stop ends the process, by force if it does not go in time.
func (c *Process) Stop() {
	c.mu.Lock()
	c.stopping = true
	c.mu.Unlock()
	if !c.Lost() {
		closeAll(c.runner.channel)
		await(c.runner.exited, c.Timeout)
	}
	_ = c.Kill(c.timedOut("the request to end")) // the logger has been told
}

// ReceiveFile returns the file that came with the answer to Map.
func (c *Process) ReceiveFile(region uint64) (*os.File, error) {
	if err := sys.ReserveStdio(); err != nil {
		return nil, err
	}
	return wire.ReceiveFile(c.runner.channel, region)
}

// Call makes a call under the deadline. After any failure but a refusal, the
// process is lost.
func Call[Request, Response any](c *Process, name string,
	method func(context.Context, Request, ...grpc.CallOption) (Response, error), request Request,
) (response Response, err error) {
	proc.Outside(func() { response, err = call(c, name, method, request) })
	return response, err
}

func call[Request, Response any](c *Process, name string,
	method func(context.Context, Request, ...grpc.CallOption) (Response, error), request Request,
) (response Response, err error) {
	if c.Lost() {
		return response, c.Kill("")
	}
	// gRPC dials again if its connection has broken.
	if err := sys.ReserveStdio(); err != nil {
		return response, err
	}
	deadline := time.Now().Add(c.Timeout)
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	if response, err = method(ctx, request); err == nil {
		return response, nil
	}
	message := Printable(status.Convert(err).Message())
	switch kind := wire.Kind(err); {
	case !time.Now().Before(deadline):
		return response, c.Kill(c.timedOut(name))
	case kind != nil:
		return response, c.Errorf(kind, "refused %s: %s", name, message)
	}
	await(c.runner.exited, exitTime)
	return response, c.Kill("was killed, since its connection broke in " + name + ": " + message)
}
