package plugins

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/plugin"
)

func TestAFileThatIsNoPluginIsRefusedByName(t *testing.T) {
	r := newRig(t)
	testenv.Must(t, syscall.Mkfifo(r.path("fifo"), 0o700))
	for path, want := range map[string]string{
		r.path("missing"):                                                            "no such file",
		r.path("fifo"):                                                               "not a regular file",
		r.file("plain", "text", 0o644):                                               "chmod +x",
		r.file("text", "text", 0o755):                                                "exec format error",
		r.file("group", "#!/bin/sh", 0o775):                                          "chmod go-w",
		r.file("world", "#!/bin/sh", 0o757):                                          "chmod go-w",
		r.script("chatty", "echo usage: chatty FILE"):                                "before the handshake; its standard output ends:\n    usage: chatty FILE",
		r.script("exits", "echo no licence >&2; exit 3"):                             "(exit status 3) before the handshake; its standard error ends:\n    no licence",
		r.script("shut", "exec sleep 60 >&-"):                                        "closes its standard output",
		r.script("newer", "echo '1|2|unix|x|grpc'; sleep 60"):                        "another protocol version",
		r.script("stray", "echo '1|1|unix|x|grpc'; sleep 60"):                        "not on a Unix socket in",
		r.script("deaf", `echo "1|1|unix|$PLUGIN_UNIX_SOCKET_DIR/x|grpc"; sleep 60`): "connection broke",
	} {
		_, err := plugin.Open(plugin.Options{Path: path, Timeout: patience})
		testenv.WantError(t, err, mpool.ErrUnavailable, path, want)
	}
}

func TestAPluginThatNeverAnswersIsKilledWithItsChildren(t *testing.T) {
	r := newRig(t)
	path := r.script("mute", "sleep 60 & echo $! >>'"+r.path("mute")+startsSuffix+"'; wait")
	_, err := plugin.Open(plugin.Options{Path: path, Timeout: 500 * time.Millisecond})
	testenv.WantError(t, err, mpool.ErrUnavailable, path, "within 500ms (plugin.timeout)")
	eventually(t, "the end of the child", func() bool { return !alive(latest(path)) })
}

func TestAnExecutableThatOthersCanReplaceIsRefused(t *testing.T) {
	r := newRig(t)
	path := r.script("a", "")
	testenv.Must(t, os.Chmod(r.dir, 0o777))
	_, err := plugin.Open(plugin.Options{Path: path})
	testenv.WantError(t, err, mpool.ErrUnavailable, path, "write to its directory")

	testenv.Root(t)
	testenv.Must(t, os.Chmod(r.dir, 0o700))
	testenv.Must(t, os.Chown(path, 12345, 0))
	_, err = plugin.Open(plugin.Options{Path: path})
	testenv.WantError(t, err, mpool.ErrUnavailable, path, "user 12345")
}

func sumOf(t *testing.T, path string) string {
	t.Helper()
	contents, err := os.ReadFile(path)
	testenv.Must(t, err)
	return fmt.Sprintf("%x", sha256.Sum256(contents))
}

func TestTheHashIsCheckedAtEveryStart(t *testing.T) {
	r := newRig(t)
	path := r.plugin("a")
	sum := sumOf(t, path)
	p := r.open(plugin.Options{Path: path, SHA256: strings.ToUpper(sum)})
	testenv.Must(t, os.Remove(path))
	r.script("a", "")
	kill(t, latest(path))
	testenv.WantError(t, allocError(p, mib), mpool.ErrUnavailable, path, sum, sumOf(t, path))
	if n := len(starts(path)); n != 1 {
		t.Errorf("%d processes ran, want only the one that had the hash", n)
	}
	_, err := plugin.Open(plugin.Options{Path: path, SHA256: "abc"})
	testenv.WantError(t, err, mpool.ErrInvalid, `"abc"`)
}

func TestABadRegionIsRefusedAndCostsNothing(t *testing.T) {
	r := newRig(t)
	path := r.plugin("a")
	p := r.open(plugin.Options{Path: path})
	held := painted(t, p, 2*mib, 7)
	before := descriptors(t)
	for _, c := range [][2]string{
		{"again", "overlaps"}, {"short", "it is short"}, {"nothing", "neither a file nor an error"}, {"pipe", "not a regular file"},
		{"read-only", "reading and writing"}, {"unaligned", "start of a page"}, {"unsealable", "MFD_ALLOW_SEALING"},
		{"shared-file", "others can truncate"}, {"closed", "the device"},
	} {
		r.inject(path, c[0])
		testenv.WantError(t, allocError(p, 2*mib), mpool.ErrUnavailable, path, c[1])
	}
	r.inject(path, "")
	painted(t, p, 2*mib, 8)
	if after := descriptors(t); !intact(held, 7) || after != before {
		t.Errorf("the held buffer is intact: %v; descriptors went from %d to %d", intact(held, 7), before, after)
	}
}

func TestAPluginCannotShrinkAMemfdUnderTheHost(t *testing.T) {
	r := newRig(t)
	path := r.plugin("a")
	p := r.open(plugin.Options{Path: path})
	held := painted(t, p, 2*mib, 7)
	r.inject(path, "shrink")
	painted(t, p, 2*mib, 8)
	eventually(t, "the refusal of ftruncate", func() bool { return r.logged("operation not permitted") == 1 })
	if !intact(held, 7) {
		t.Error("the buffer changed")
	}
}

func TestARegionLargerThanTheMachineIsErrNoMemory(t *testing.T) {
	r := newRig(t)
	var machine syscall.Sysinfo_t
	testenv.Must(t, syscall.Sysinfo(&machine))
	path := r.plugin("a")
	size := int(machine.Totalram+machine.Totalswap)*int(machine.Unit) + 64*mib
	testenv.WantError(t, allocError(r.open(plugin.Options{Path: path}), size), mpool.ErrNoMemory, path)
}

func TestRegionsOfOneSparseMemfdCannotTogetherExceedTheMachine(t *testing.T) {
	r := newRig(t)
	var machine syscall.Sysinfo_t
	testenv.Must(t, syscall.Sysinfo(&machine))
	path := r.plugin("a")
	p := r.open(plugin.Options{Path: path, Pool: base.Options{Allocator: base.Direct}})
	painted(t, p, 8*mib, 1)
	r.inject(path, "same-memfd")
	size := int(machine.Totalram+machine.Totalswap)*int(machine.Unit) - 4*mib
	testenv.WantError(t, allocError(p, size), mpool.ErrNoMemory, path, "holds 8 MiB", "RAM and swap")
}

func TestParamsAreCheckedAndReachThePlugin(t *testing.T) {
	r := newRig(t)
	path := r.plugin("a")
	_, err := plugin.Open(plugin.Options{Path: path, Params: map[string]string{"a.quote": "1"}})
	testenv.WantError(t, err, mpool.ErrInvalid, path, "did you mean a.quota?")
	_, err = plugin.Open(plugin.Options{Path: path, Params: map[string]string{"a.quota": "lots"}})
	testenv.WantError(t, err, mpool.ErrInvalid, path, `"lots"`)

	p := r.open(plugin.Options{Path: path, Params: map[string]string{"a.quota": "256k"}})
	painted(t, p, 100, 1) // the pool asks for less until it fits
	testenv.WantError(t, allocError(p, mib), mpool.ErrNoMemory, path, "over the quota")
}

func TestAProvidersBareShortageMakesThePoolAskForLess(t *testing.T) {
	r := newRig(t)
	path := r.plugin("a")
	for fault, want := range map[string]string{
		"ENOSPC": "no space", "EDQUOT": "quota", "ENOMEM": "cannot allocate", "EFBIG": "must fit in one file", "few-pins": "cannot allocate",
	} {
		r.inject(path, fault)
		p := r.open(plugin.Options{Path: path, Params: map[string]string{"a.pin": "on"}})
		painted(t, p, 100, 1)
		testenv.WantError(t, allocError(p, mib), mpool.ErrNoMemory, path, want)
	}
}

func TestATemporaryDirectoryTooLongForASocketIsAvoided(t *testing.T) {
	r := newRig(t)
	long := filepath.Join(r.dir, strings.Repeat("x", 120))
	testenv.Must(t, os.Mkdir(long, 0o700))
	t.Setenv("TMPDIR", long)
	painted(t, r.open(plugin.Options{Path: r.plugin("a")}), 100, 1)
}

func TestServeSaysHowAPluginIsRun(t *testing.T) {
	err := plugin.Serve(plugin.Plugin{Name: "a", Open: func(config.Values) (plugin.Provider, error) { return &provider{}, nil }})
	testenv.WantError(t, err, mpool.ErrInvalid, "plugin.path", "mpool-plugin-a")
	testenv.WantError(t, plugin.Serve(plugin.Plugin{Name: "a"}), mpool.ErrInvalid, "no Open")
}
