package child

import (
	"context"
	"fmt"
	"log/slog"
	"os/exec"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	gorunner "github.com/hashicorp/go-plugin/runner"
	"google.golang.org/grpc"

	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/plugin/internal/pluginv1"
	"github.com/mcapool/mcapool/mpool/plugin/internal/wire"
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
	switch fields := c.runner.handshakeFields.Load(); {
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
