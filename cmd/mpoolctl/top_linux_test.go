package main

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

// watched opens the pool "p", of 4 MiB: one row of the map, with a mark for each unit.
func watched(t *testing.T) (pool mpool.Mpool, dir string) {
	t.Helper()
	dir = t.TempDir()
	pool, err := sm.Open(sm.Options{Name: "p", Dir: dir, Size: 4 << 20})
	testenv.Must(t, err)
	t.Cleanup(func() { _ = pool.Finalize() })
	return pool, dir
}

func TestTopMapsFragmentationAndChangesNothing(t *testing.T) {
	pool, dir := watched(t)
	byOffset := map[int64]mpool.Buffer{}
	for range 8 {
		b, err := pool.Alloc(512<<10, 0)
		testenv.Must(t, err)
		at, err := mpool.Locate(pool, b)
		testenv.Must(t, err)
		byOffset[at.Offset>>19] = b
	}
	for _, i := range []int64{0, 2, 3, 7} {
		testenv.Must(t, pool.Free(byOffset[i]))
	}
	meta := func() []byte {
		data, err := os.ReadFile(filepath.Join(dir, "mcapool.p.meta"))
		testenv.Must(t, err)
		return data
	}
	before := meta()
	r := in(t, dir, "top", "p").exits(0).says(`^free +2 MiB, largest run 1 MiB$`, `0 B \.{8}#{8}\.{16}#{24}\.{8}$`, `^0 +\d+ +alive +4 +2 MiB`)
	if strings.Contains(r.stdout.String(), "\x1b") {
		t.Errorf("escapes in a pipe: %q", &r.stdout)
	}
	got := decoded[topJSON](t, in(t, dir, "top", "p", "--json").exits(0))
	if got.FreeBytes != 2<<20 || got.LargestFreeRunBytes != 1<<20 || len(got.Peers) != 1 || got.Segment.LiveBuffers != 4 {
		t.Errorf("%+v", got)
	}
	if !bytes.Equal(before, meta()) {
		t.Error("the metadata changed")
	}
}

func TestTopCountsAnEmptyCachedSpanAsFree(t *testing.T) {
	pool, dir := watched(t)
	b, err := pool.Alloc(64, 0)
	testenv.Must(t, err)
	in(t, dir, "top", "p").exits(0).says(`^free +3.9 MiB`, `0 B \.*-\.*$`)
	testenv.Must(t, pool.Free(b))
	in(t, dir, "top", "p").exits(0).says(`^free +4 MiB, largest run 4 MiB$`, `0 B \.{64}$`)
}

func TestTopRefusesWhatItCannotShow(t *testing.T) {
	mpoolctl(t, "top", "nothing").exits(exitFailure).says(`no segment named "nothing"`)
	mpoolctl(t, "top", "p", "--interval", "0s").exits(exitUsage).says(`at least 50ms`)
}

func TestTopFollowsThePoolAndRestoresTheTerminalHoweverItEnds(t *testing.T) {
	for name, end := range map[string]struct {
		key    string
		signal syscall.Signal
		status int
	}{
		"q":       {key: "q"},
		"Ctrl-C":  {key: "\x03"},
		"SIGINT":  {signal: syscall.SIGINT},
		"SIGTERM": {signal: syscall.SIGTERM, status: exitSignal + int(syscall.SIGTERM)},
		"removal": {status: exitFailure},
	} {
		t.Run(name, func(t *testing.T) {
			pool, dir := watched(t)
			screen, terminal, err := pty.Open()
			testenv.Must(t, err)
			t.Cleanup(func() { _, _ = terminal.Close(), screen.Close() })
			modes := func() unix.Termios {
				m, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
				testenv.Must(t, err)
				return *m
			}
			before := modes()
			r := in(t, dir, "top", "p", "--interval", "50ms")
			r.Env, r.Stdin, r.Stdout = append(r.Env, "TERM=xterm"), terminal, terminal
			r.start()
			go func() { _, _ = io.Copy(&r.stdout, screen) }()
			shows := func(text string) {
				t.Helper()
				eventually(t, text, func() bool { return strings.Contains(r.stdout.String(), text) })
			}
			shows("buffers: 0")
			b, err := pool.Alloc(1000, 0)
			testenv.Must(t, err)
			shows("1000 B, buffers: 1")
			switch {
			case end.key != "":
				_, err = screen.WriteString(end.key)
			case end.signal != 0:
				err = r.Process.Signal(end.signal)
			default:
				testenv.Must(t, pool.Free(b))
				err = pool.Finalize()
			}
			testenv.Must(t, err)
			r.exits(end.status)
			shows("\x1b[?25h\x1b[?1049l")
			if after := modes(); after != before {
				t.Errorf("the terminal's modes were %+v, and are %+v", before, after)
			}
		})
	}
}

func TestTheShellCompletesCommandsAndSegments(t *testing.T) {
	_, dir := watched(t)
	mpoolctl(t, "completion", "bash").exits(0).says(`complete .* mpoolctl`)
	mpoolctl(t, "__complete", "t").exits(0).says(`^top\t`)
	in(t, dir, "__complete", "top", "").exits(0).says(`^p$`)
}
