package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/mcapool/mcapool/internal/spelling"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/plugin/internal/wire"
)

// closeTime bounds the Close of a provider whose host is no longer there to kill it.
const closeTime = 2 * time.Second

func (p Plugin) check() error {
	switch {
	case !spelling.IsName(p.Name):
		return fmt.Errorf(`%w: the plugin's Name is %q: use lower-case letters, digits, "_" and "-"`, mpool.ErrInvalid, p.Name)
	case p.Open == nil:
		return fmt.Errorf("%w: plugin %s has no Open function", mpool.ErrInvalid, p.Name)
	}
	return wire.CheckParams(p.Name, p.Params)
}

func serve(p Plugin) error {
	if err := p.check(); err != nil {
		return err
	}
	if os.Getenv(wire.Handshake.MagicCookieKey) != wire.Handshake.MagicCookieValue {
		return fmt.Errorf("%w: this is a plugin, which a pool starts: put it in a directory of plugin.path as %s, and set components to %s; a wrapper must pass on its environment",
			mpool.ErrInvalid, filePrefix+p.Name, p.Name)
	}
	if err := sys.ReserveStdio(); err != nil {
		return err
	}
	channel, err := inheritChannel()
	if err != nil {
		return fmt.Errorf("%w: the host's socket, descriptor %d: %w: a wrapper must leave it open", mpool.ErrUnavailable, wire.ChannelFD, err)
	}
	// Run by descriptor, the process would show in ps and top as a number.
	_ = os.WriteFile("/proc/self/comm", []byte(filePrefix+p.Name), 0)
	// A write to a dead host's pipe must not end the process before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, end := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGHUP)
	defer end()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, channel) // returns when the host's end closes
		cancel()
	}()

	s := &server{plugin: p, channel: channel, stderr: os.Stderr, regions: map[uint64]*served{}}
	go func() {
		goplugin.Serve(&goplugin.ServeConfig{
			HandshakeConfig: wire.Handshake,
			Plugins:         wire.Plugins(s),
			Logger:          hclog.New(&hclog.LoggerOptions{Level: hclog.Error, Output: s.stderr, DisableTime: true}),
			GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
				return grpc.NewServer(append(options, grpc.UnaryInterceptor(s.intercept))...)
			},
		})
		cancel()
	}()
	<-ctx.Done()
	removeSockets(os.Getenv(goplugin.EnvUnixSocketDir))
	closed := make(chan error, 1)
	go func() { closed <- s.close() }()
	select {
	case err := <-closed:
		return err
	case <-time.After(closeTime):
		return fmt.Errorf("%w: the provider of %s did not close within %v", mpool.ErrUnavailable, p.Name, closeTime)
	}
}

// inheritChannel keeps the inherited descriptors from the plugin's own children.
func inheritChannel() (*net.UnixConn, error) {
	syscall.CloseOnExec(wire.ExecutableFD)
	f := os.NewFile(wire.ChannelFD, "channel")
	conn, err := net.FileConn(f)
	if err := errors.Join(err, f.Close()); err != nil {
		return nil, err
	}
	channel, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.Join(errors.New("it is no Unix socket"), conn.Close())
	}
	return channel, nil
}

// removeSockets does what a killed host cannot. go-plugin may be making its socket
// at this moment, under a name that is a plain file's first.
func removeSockets(dir string) {
	const tries = 5
	for range tries {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return
		}
		for _, entry := range entries {
			if entry.Type()&fs.ModeSocket != 0 {
				_ = os.Remove(filepath.Join(dir, entry.Name())) // then the directory stays too
			}
		}
		if os.Remove(dir) == nil {
			return
		}
		time.Sleep(time.Millisecond)
	}
}
