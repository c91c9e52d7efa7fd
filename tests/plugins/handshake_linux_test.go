package plugins

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"math/big"
	"runtime/pprof"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/plugin"
)

const announce = `echo "1|1|unix|$PLUGIN_UNIX_SOCKET_DIR/x|grpc|`

func TestACertificateInTheHandshakeDoesNotCrashTheHost(t *testing.T) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	testenv.Must(t, err)
	path := newRig(t).script("tls", announce+base64.RawStdEncoding.EncodeToString(certificate)+`"; exec sleep 60`)
	_, err = plugin.Open(plugin.Options{Path: path, Timeout: patience})
	testenv.WantError(t, err, mpool.ErrUnavailable, path)
}

func TestAPluginThatEndsAfterTheHandshakeLeavesNoConnection(t *testing.T) {
	// The line comes from a descendant, once the plugin itself has ended.
	path := newRig(t).script("brief", `setsid sh -c 'sleep 0.1; `+announce+`"' & sleep 0.05`)
	for range 5 {
		_, err := plugin.Open(plugin.Options{Path: path, Timeout: patience})
		testenv.WantError(t, err, mpool.ErrUnavailable, path)
	}
	eventually(t, "the end of gRPC's goroutines", func() bool {
		var stacks strings.Builder
		testenv.Must(t, pprof.Lookup("goroutine").WriteTo(&stacks, 1))
		return !strings.Contains(stacks.String(), "google.golang.org/grpc")
	})
}

func TestALongLineOnStandardOutputIsLoggedAndBlocksNothing(t *testing.T) {
	r := newRig(t)
	path := r.plugin("a")
	p := r.open(plugin.Options{Path: path})
	r.inject(path, "chatty")
	painted(t, p, 100, 1)
	eventually(t, "the line after it", func() bool { return r.logged("the last word") == 1 })
}
