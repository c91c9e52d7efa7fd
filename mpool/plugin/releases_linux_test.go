package plugin

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/plugin/internal/pluginv1"
	"github.com/mcapool/mcapool/mpool/plugin/internal/wire"
)

// TestMain is a plugin when it is started under the name of one.
func TestMain(m *testing.M) {
	var err error
	switch filepath.Base(os.Args[0]) {
	case filePrefix + "later":
		err = serveLater()
	case filePrefix + "present":
		err = Serve(Plugin{
			Name: "present", Params: []param.Param{{Name: "present.size", Type: param.Size}},
			Open: func(param.Values) (Provider, error) { return memfds{base.Mlock()}, nil },
		})
	default:
		m.Run()
	}
	if err != nil {
		log.Fatal(err)
	}
}

func install(t *testing.T, name string) string {
	t.Helper()
	self, err := os.Executable()
	path := filepath.Join(t.TempDir(), filePrefix+name)
	testenv.Must(t, errors.Join(err, os.Symlink(self, path)))
	for _, name := range []string{self, filepath.Dir(self), filepath.Dir(path)} {
		testenv.Must(t, os.Chmod(name, 0o755)) // whatever the umask
	}
	return path
}

// grown adds a field that this release does not know.
func grown[M proto.Message](m M) M {
	m.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 1000, protowire.VarintType), 1))
	return m
}

type memfds struct{ base.Registrar }

func (memfds) Map(size int) (Region, error) {
	fd, err := unix.MemfdCreate("region", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return Region{}, err
	}
	return Region{File: os.NewFile(uintptr(fd), "region")}, unix.Ftruncate(fd, int64(size))
}

func (memfds) Unmap(r Region) error { return r.File.Close() }

// later is a plugin of a later release. It follows plugin.proto without go-plugin,
// as one in another language would.
type later struct{ *server }

func serveLater() error {
	channel, err := inheritChannel()
	if err != nil {
		return err
	}
	listener, err := net.Listen("unix", filepath.Join(os.Getenv("PLUGIN_UNIX_SOCKET_DIR"), "s"))
	if err != nil {
		return err
	}
	s := grpc.NewServer()
	pluginv1.RegisterProviderServer(s, later{&server{channel: channel, provider: memfds{}, regions: map[uint64]*served{}}})
	go func() { log.Print(s.Serve(listener)) }()
	fmt.Printf("1|1|unix|%s|grpc||more\n", listener.Addr())
	_, err = io.Copy(io.Discard, channel)
	return err
}

func (later) Describe(context.Context, *pluginv1.DescribeRequest) (*pluginv1.DescribeResponse, error) {
	return grown(&pluginv1.DescribeResponse{Name: "later", Params: []*pluginv1.Param{
		grown(&pluginv1.Param{Name: "later.share", Type: "ratio", Default: "1/2", Choices: []string{"half"}}),
	}}), nil
}

func (later) Open(_ context.Context, settings *pluginv1.Settings) (*pluginv1.OpenResponse, error) {
	if share := string(settings.GetValues()["later.share"]); share != "1/3" {
		return nil, wire.Status(fmt.Errorf("%w: %q is no ratio", mpool.ErrInvalid, share))
	}
	return grown(&pluginv1.OpenResponse{}), nil
}

func TestAPluginOfALaterReleaseServesThisHost(t *testing.T) {
	options := Options{Path: install(t, "later"), Timeout: time.Minute, Params: map[string]string{"later.share": "lots"}}
	if _, err := Open(options); !errors.Is(err, mpool.ErrInvalid) || !strings.Contains(err.Error(), `"lots" is no ratio`) {
		t.Errorf("got %v, want the plugin's refusal", err)
	}
	options.Params["later.share"] = "1/3"
	p, err := Open(options)
	testenv.Must(t, err)
	b, err := p.Alloc(100, 0)
	testenv.Must(t, errors.Join(err, p.Free(b), p.Finalize()))
}

func TestThisPluginServesAHostOfALaterRelease(t *testing.T) {
	dir, err := os.MkdirTemp("/tmp", "sockets") // short enough for sun_path
	testenv.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	testenv.Must(t, err)
	channel, theirs := os.NewFile(uintptr(pair[0]), "channel"), os.NewFile(uintptr(pair[1]), "channel")
	_, err = channel.WriteString("a later message")
	testenv.Must(t, err)
	cmd := exec.Command(install(t, "present"))
	cmd.Env = []string{"MPOOLPLUGIN_COOKIE=mcapool", "PLUGIN_PROTOCOL_VERSIONS=2,1", "PLUGIN_UNIX_SOCKET_DIR=" + dir, "GORACE=atexit_sleep_ms=0"}
	cmd.ExtraFiles = []*os.File{theirs}
	stdout, err := cmd.StdoutPipe()
	testenv.Must(t, errors.Join(err, cmd.Start(), theirs.Close()))
	t.Cleanup(func() { testenv.Must(t, errors.Join(channel.Close(), cmd.Wait())) })
	line, err := bufio.NewReader(stdout).ReadString('\n')
	socket, ok := strings.CutPrefix(strings.TrimSuffix(line, "|grpc|\n"), "1|1|unix|"+dir)
	if !ok {
		t.Fatalf("the handshake is %q, %v", line, err)
	}
	conn, err := grpc.NewClient("unix://"+dir+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	testenv.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	rpc, ctx := pluginv1.NewProviderClient(conn), t.Context()

	// A host that does not know a type sends whatever the user wrote.
	_, err = rpc.Check(ctx, &pluginv1.Settings{Values: map[string][]byte{"present.size": []byte("lots")}})
	testenv.Must(t, err)
	_, err = rpc.Open(ctx, grown(&pluginv1.Settings{Values: map[string][]byte{"present.later": []byte("1")}}))
	testenv.Must(t, err)
	size := int64(os.Getpagesize())
	_, err = rpc.Map(ctx, grown(&pluginv1.MapRequest{Region: 1, Size: size}))
	testenv.Must(t, err)
	file, err := wire.ReceiveFile(channel, 1)
	testenv.Must(t, errors.Join(err, file.Close()))
	_, unknownRight := rpc.Pin(ctx, &pluginv1.PinRequest{Region: 1, Size: size, Access: 1 << 20})
	unknownCall := conn.Invoke(ctx, "/mcapool.plugin.v1.Provider/Later", &pluginv1.Empty{}, &pluginv1.Empty{})
	for _, err := range []error{unknownRight, unknownCall} {
		if !errors.Is(wire.Kind(err), errors.ErrUnsupported) {
			t.Errorf("got %v, want UNIMPLEMENTED", err)
		}
	}
	_, err = rpc.Close(ctx, grown(&pluginv1.Empty{}))
	testenv.Must(t, err)
}
