package child

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	gorunner "github.com/hashicorp/go-plugin/runner"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool/plugin/internal/wire"
)

var discard = slog.New(slog.DiscardHandler)

func FuzzTheTailOfAnyOutputIsShortAndPrintable(f *testing.F) {
	f.Add([]byte("panic: a\r\n\x1b[2J\xff\u202e\n"), uint8(40))
	f.Add([]byte{0}, uint8(255))
	f.Fuzz(func(t *testing.T, text []byte, times uint8) {
		var o Output
		o.Copy(io.MultiReader(bytes.NewReader(bytes.Repeat(text[:min(len(text), 256)], int(times))), strings.NewReader("\nthe end")), discard)
		tail := o.Tail("output")
		if !strings.HasSuffix(tail, "the end") || len(tail) > 3*tailBytes ||
			strings.ContainsFunc(tail, func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) }) {
			t.Errorf("the tail is %q", tail)
		}
	})
}

func FuzzAnyFileIsDescribedInFewPrintableWords(f *testing.F) {
	self, err := os.Open("/proc/self/exe")
	testenv.Must(f, err)
	defer closeAll(self)
	for _, seed := range []string{head(self, 4096), "#! /bin/sh -e\r\n", "#!", "\ufeff#!", "MZ", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, contents string) {
		next, fault := inspect(strings.NewReader(contents), int64(len(contents)), syscall.ENOEXEC)
		if fault != Printable(fault) || !strings.Contains(contents, next.path) {
			t.Errorf("the fault is %q, and the interpreter %q", fault, next.path)
		}
	})
}

// printed is a runner whose process has printed its output and ended.
type printed struct{ *runner }

func (printed) Start(context.Context) error { return nil }
func (printed) Wait(context.Context) error  { return nil }

// Nothing is dialled: go-plugin's Start only reads the line.
func FuzzAHandshakeLeadsOnlyIntoThePrivateDirectory(f *testing.F) {
	for _, seed := range []string{"1|1|unix|DIR/x|grpc|\nmore", "1|1|unix|DIR/../x|grpc", "a|b\nv21|1|unix|DIR/x|grpc", "1|2|unix|DIR/x|netrpc", "1|1|unix|DIR/x|grpc|" + strings.Repeat("A", 60), ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, stdout string) {
		handshake, relay := io.Pipe()
		r, unread := &runner{handshake: handshake, logger: discard}, make(chan int, 1)
		address, err := goplugin.NewClient(&goplugin.ClientConfig{
			HandshakeConfig: wire.Handshake, Plugins: wire.Plugins(nil), AllowedProtocols: []goplugin.Protocol{goplugin.ProtocolGRPC},
			StartTimeout: time.Minute, Logger: hclog.NewNullLogger(), UnixSocketConfig: &goplugin.UnixSocketConfig{TempDir: t.TempDir()},
			RunnerFunc: func(_ hclog.Logger, _ *exec.Cmd, dir string) (gorunner.Runner, error) {
				r.socketDir = dir
				go func() {
					text := strings.NewReader(strings.Replace(stdout, "DIR", dir, 1))
					r.relayHandshake(relay, text)
					unread <- text.Len()
				}()
				return printed{r}, nil
			},
		}).Start()
		if err == nil && (address.Network() != "unix" || filepath.Dir(address.String()) != r.socketDir) {
			t.Errorf("the host would dial %s %s", address.Network(), address)
		}
		if n := <-unread; n != 0 {
			t.Errorf("%d bytes were never read", n)
		}
	})
}
