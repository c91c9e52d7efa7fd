package soak

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/registry"
)

// These tests bring about for certain what the soak meets by chance.

// refusing runs f on a thread of its own, on which the named call always fails.
func refusing(t *testing.T, name string, f func() error) error {
	c := calls[slices.IndexFunc(calls[:], func(c call) bool { return c.name == name })]
	var filterErr error
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the filter ends with the goroutine
		if _, filterErr = installFilter(unix.SECCOMP_RET_ERRNO|uint32(c.errnos[0]), 0, c); filterErr != nil {
			close(done)
			return
		}
		done <- f()
	}()
	err := <-done
	if filterErr != nil {
		testenv.Missing(t, "seccomp filters (%v): use a kernel that has them", filterErr)
	}
	return err
}

func TestARefusedMunmapCostsNeitherCapacityNorAMapping(t *testing.T) {
	for _, allocator := range []base.Allocator{base.Bucket, base.Direct} {
		pool := got(anon.Open(anon.Options{Size: 64 * mib, Pool: base.Options{Allocator: allocator}}))
		b := got(pool.Alloc(64*mib, 2*mib))
		b.Bytes()[0] = 1
		testenv.Must(t, refusing(t, "munmap", func() error { return errors.Join(pool.Free(b), mpool.Trim(pool)) }))
		if b.Bytes()[0] != 0 {
			t.Errorf("%s: the pages were not given back", allocator)
		}
		testenv.Must(t, errors.Join(pool.Free(got(pool.Alloc(64*mib, 0))), pool.Finalize()))
		if unix.Madvise(b.Bytes(), unix.MADV_NORMAL) == nil {
			t.Errorf("%s: the buffer is still mapped", allocator)
		}
	}
}

func TestAFailingCallIsNotBlamedOnTheUser(t *testing.T) {
	o := sm.Options{Dir: t.TempDir(), Size: mib}
	creator := got(sm.Open(o))
	for _, name := range []string{"statfs", "openat", "fstat", "pread", "mmap", "fcntl"} {
		err := refusing(t, name, func() error {
			_, err := sm.Open(o)
			return err
		})
		if !errors.Is(err, mpool.ErrUnavailable) && !errors.Is(err, mpool.ErrNoMemory) {
			t.Errorf("Open without %s: %v", name, err)
		}
	}
	testenv.Must(t, creator.Finalize())
}

func TestAFailingCallIsNotBlamedOnTheParent(t *testing.T) {
	parent := got(sm.Open(sm.Options{Backing: sm.Memfd, Size: mib}))
	for _, name := range []string{"fstat", "statfs", "openat", "pread", "mmap", "fcntl"} {
		// This process is its own heir, with copies of the descriptors.
		heir := exec.Command("true")
		testenv.Must(t, sm.Export(parent, heir))
		variable, text, _ := strings.Cut(heir.Env[len(heir.Env)-1], "=")
		var copies []int
		text = regexp.MustCompile(`"fd":\d+`).ReplaceAllStringFunc(text, func(string) string {
			copies = append(copies, got(unix.FcntlInt(heir.ExtraFiles[len(copies)].Fd(), unix.F_DUPFD_CLOEXEC, 0)))
			return fmt.Sprint(`"fd":`, copies[len(copies)-1])
		})
		t.Setenv(variable, text)
		err := refusing(t, name, func() error {
			pool, err := sm.Inherit()
			if err == nil {
				err = pool.Finalize()
			}
			return err
		})
		if err != nil && !errors.Is(err, mpool.ErrUnavailable) && !errors.Is(err, mpool.ErrNoMemory) {
			t.Errorf("Inherit without %s: %v", name, err)
		}
		if os.Getenv(variable) != "" { // Inherit has not taken them
			testenv.Must(t, errors.Join(unix.Close(copies[0]), unix.Close(copies[1])))
		}
	}
	testenv.Must(t, parent.Finalize())
}

func TestADataFileThatCannotBeRemovedDoesNotBlockItsName(t *testing.T) {
	testenv.WithPrivateMounts(t, func() {
		o := sm.Options{Dir: t.TempDir(), Name: "pool", Size: mib}
		pool := got(sm.Open(o))
		data := filepath.Join(o.Dir, "mcapool.pool.data")
		testenv.Must(t, unix.Mount(data, data, "", unix.MS_BIND, ""))
		if err := pool.Finalize(); !errors.Is(err, unix.EBUSY) {
			t.Errorf("Finalize: %v", err)
		}
		testenv.Must(t, unix.Unmount(data, 0))
		pool, err := sm.Open(o)
		testenv.Must(t, err)
		testenv.Must(t, errors.Join(pool.Finalize(), os.Remove(o.Dir)))
	})
}

func TestLeakedBuffersThatCannotBeMadePrivateGoToNoOtherPeer(t *testing.T) {
	o := sm.Options{Dir: t.TempDir(), Size: 64 * kib}
	leaker, peer := got(sm.Open(o)), got(sm.Open(o))
	got(leaker.Alloc(o.Size, 0))
	if err := refusing(t, "mmap", leaker.Finalize); !errors.Is(err, mpool.ErrLeak) || !errors.Is(err, unix.ENOMEM) {
		t.Errorf("Finalize: %v", err)
	}
	runtime.GC()
	time.Sleep(2 * core.PollInterval) // after which the locks say who is alive
	if _, err := peer.Alloc(o.Size, 0); !errors.Is(err, mpool.ErrNoMemory) {
		t.Fatalf("a block that the leaked buffer still reaches: %v", err)
	}
	testenv.Must(t, peer.Finalize())
}

func TestADeadPluginLeavesNoDirectory(t *testing.T) {
	testenv.WithPrivateMounts(t, func() {
		plugins := t.TempDir()
		got(testenv.BuildPlugin(plugins, "memfd"))
		sockets := got(os.MkdirTemp("/tmp", "sockets")) // short enough for the host to use
		defer func() { testenv.Must(t, os.RemoveAll(sockets)) }()
		t.Setenv("TMPDIR", sockets)
		open := func() mpool.Mpool {
			return got(registry.Open(got(config.Load(config.Set("mpool", "memfd"), config.Set("mpool.plugin.path", plugins))), ""))
		}
		wantEmpty := func(after string) {
			if left := got(os.ReadDir(sockets)); len(left) > 0 {
				t.Fatalf("after %s: %v", after, left)
			}
		}

		pool := open()
		plugin := childrenOf(os.Getpid())[0]
		var usual unix.Rlimit
		testenv.Must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &usual))
		testenv.Must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Max: usual.Max}))
		testenv.Must(t, errors.Join(unix.Kill(plugin, unix.SIGKILL), pool.Finalize(), unix.Setrlimit(unix.RLIMIT_NOFILE, &usual)))
		wantEmpty("a death with no descriptor to spare")

		pool = open()
		dir := got(filepath.Glob(sockets + "/*"))[0]
		testenv.Must(t, errors.Join(unix.Mount(dir, dir, "", unix.MS_BIND, ""), pool.Finalize(), unix.Unmount(dir, 0)))
		testenv.Must(t, open().Finalize())
		wantEmpty("a removal that failed, and another pool's end")
	})
}

func TestAPinThatHasEndedCostsNoBlockIfAFileLockStays(t *testing.T) {
	pool := got(sm.Open(sm.Options{Dir: t.TempDir(), Size: mib}))
	b := got(pool.Alloc(1, 0))
	r := got(pool.Register(b.Bytes(), 0))
	testenv.Must(t, refusing(t, "fcntl", func() error { return pool.Deregister(r) }))
	if pinned := got(mpool.StatsOf(pool)).PinnedBytes; pinned != 0 {
		t.Errorf("%d bytes count as pinned", pinned)
	}
	testenv.Must(t, errors.Join(pool.Free(b), takeAll(pool), pool.Finalize()))
}
