package plugins

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/plugin"
)

const (
	mib = 1 << 20
	// patience is for calls that are meant to succeed, on a busy machine.
	patience = 30 * time.Second
)

// A rig is a directory of plugins. At the test's end, none of them may have left
// a process or a socket.
type rig struct {
	t            *testing.T
	dir, sockets string

	mu  sync.Mutex
	log bytes.Buffer
}

func newRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{t: t, dir: t.TempDir()}
	testenv.Must(t, os.Chmod(r.dir, 0o700))
	var err error
	r.sockets, err = os.MkdirTemp("/tmp", "sockets") // short enough for the host to use
	testenv.Must(t, err)
	t.Setenv("TMPDIR", r.sockets)
	t.Cleanup(func() {
		testenv.Must(t, os.Remove(r.sockets))
		files, _ := filepath.Glob(filepath.Join(r.dir, "*"+startsSuffix))
		for _, file := range files {
			for _, pid := range starts(strings.TrimSuffix(file, startsSuffix)) {
				if alive(pid) {
					t.Errorf("process %d of %s is left", pid, file)
				}
			}
		}
	})
	return r
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, "mpool-plugin-"+name) }

// plugin installs the test binary as a plugin.
func (r *rig) plugin(name string) string {
	self, err := os.Executable()
	testenv.Must(r.t, err)
	for _, path := range []string{self, filepath.Dir(self)} {
		testenv.Must(r.t, os.Chmod(path, 0o755)) // whatever the umask
	}
	testenv.Must(r.t, os.Symlink(self, r.path(name)))
	return r.path(name)
}

func (r *rig) file(name, text string, mode os.FileMode) string {
	testenv.Must(r.t, os.WriteFile(r.path(name), []byte(text), 0o600))
	testenv.Must(r.t, os.Chmod(r.path(name), mode))
	return r.path(name)
}

func (r *rig) script(name, body string) string {
	return r.file(name, "#!/bin/sh\necho $$ >>'"+r.path(name)+startsSuffix+"'\n"+body+"\n", 0o755)
}

func (r *rig) inject(path, fault string) {
	testenv.Must(r.t, os.WriteFile(path+faultSuffix, []byte(fault), 0o600))
}

func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *rig) logger() *slog.Logger { return slog.New(slog.NewTextHandler(r, nil)) }

func (r *rig) logged(text string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Count(r.log.String(), text)
}

func (r *rig) open(options plugin.Options) mpool.Mpool {
	r.t.Helper()
	if options.Logger = r.logger(); options.Timeout == 0 {
		options.Timeout = patience
	}
	p, err := plugin.Open(options)
	testenv.Must(r.t, err)
	r.t.Cleanup(func() { _ = p.Finalize() })
	return p
}

// starts returns the ids of a plugin's processes, oldest first.
func starts(path string) (pids []int) {
	text, _ := os.ReadFile(path + startsSuffix)
	for field := range strings.FieldsSeq(string(text)) {
		pid, _ := strconv.Atoi(field)
		pids = append(pids, pid)
	}
	return pids
}

func latest(path string) int {
	pids := starts(path)
	return pids[len(pids)-1]
}

// alive counts a zombie only if this process should have reaped it.
func alive(pid int) bool {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return false
	}
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	return fields[0] != "Z" || fields[1] == strconv.Itoa(os.Getpid())
}

func kill(t *testing.T, pid int) {
	t.Helper()
	testenv.Must(t, syscall.Kill(pid, syscall.SIGKILL))
	eventually(t, "the end of the plugin", func() bool { return !alive(pid) })
}

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func painted(t *testing.T, p mpool.Mpool, size int, colour byte) mpool.Buffer {
	t.Helper()
	b, err := p.Alloc(size, 0)
	testenv.Must(t, err)
	copy(b.Bytes(), bytes.Repeat([]byte{colour}, size))
	return b
}

func intact(b mpool.Buffer, colour byte) bool {
	return bytes.Count(b.Bytes(), []byte{colour}) == len(b.Bytes())
}

func allocError(p mpool.Mpool, size int) error {
	_, err := p.Alloc(size, 0)
	return err
}
