package plugins

import (
	"bufio"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/plugin"
)

var pinning = map[string]string{"a.pin": "on"}

func descriptors(t *testing.T) int {
	t.Helper()
	entries, err := os.ReadDir("/proc/self/fd")
	testenv.Must(t, err)
	return len(entries)
}

func mappedRegions(t *testing.T) int {
	t.Helper()
	maps, err := os.ReadFile("/proc/self/maps")
	testenv.Must(t, err)
	return strings.Count(string(maps), "memfd:under-test")
}

func TestKillsUnderLoadLoseNothingAndLeaveNothing(t *testing.T) {
	const workers = 3
	kills := 200
	if testenv.Quick() {
		kills = 10
	}
	r := newRig(t)
	path := r.plugin("a")
	fds, regions := descriptors(t), mappedRegions(t)
	p := r.open(plugin.Options{Path: path, Params: pinning})
	first := painted(t, p, 2*mib, 0xa5)

	var stop atomic.Bool
	var load sync.WaitGroup
	finish := func() { stop.Store(true); load.Wait() }
	defer finish()
	for worker := range workers {
		load.Go(func() { churn(t, p, worker, &stop) })
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range kills {
		// Growth is what starts the plugin again, and the key tells which process served it.
		var pid int
		eventually(t, "a region of a live plugin", func() bool {
			testenv.Must(t, mpool.Trim(p))
			b, err := p.Alloc(2*mib, 0)
			if err != nil {
				testenv.WantError(t, err, mpool.ErrUnavailable, path)
				return false
			}
			reg, _ := b.Registration()
			pid = int(reg.RKey())
			testenv.Must(t, p.Free(b))
			return pid == latest(path) && alive(pid)
		})
		time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond)
		kill(t, pid)
	}
	finish()
	if !intact(first, 0xa5) {
		t.Error("the first plugin's buffer changed")
	}
	testenv.Must(t, errors.Join(p.Free(first), p.Finalize()))
	if n := r.logged("plugin died"); n != kills {
		t.Errorf("%d deaths were logged, want %d", n, kills)
	}
	if n := mappedRegions(t); n != regions {
		t.Errorf("mapped regions went from %d to %d", regions, n)
	}
	// gRPC closes a connection on a goroutine of its own.
	eventually(t, "the plugins' descriptors to be closed", func() bool { return descriptors(t) <= fds })
}

// churn allocates, checks and frees, in sizes of which some need a new region.
func churn(t *testing.T, p mpool.Mpool, worker int, stop *atomic.Bool) {
	random := rand.New(rand.NewPCG(3, uint64(worker)))
	var held [16]mpool.Buffer
	colour := func(i int) byte { return byte(worker*len(held) + i + 1) }
	free := func(i int) {
		if ok, err := intact(held[i], colour(i)), p.Free(held[i]); !ok || err != nil {
			t.Errorf("a buffer of %d bytes is intact: %v; Free: %v", len(held[i].Bytes()), ok, err)
		}
	}
	for !stop.Load() && !t.Failed() {
		i := random.IntN(len(held))
		free(i)
		var err error
		if held[i], err = p.Alloc(1+random.IntN(64<<random.IntN(15)), 0); err != nil && !errors.Is(err, mpool.ErrUnavailable) {
			t.Errorf("Alloc: %v", err)
		}
		for mem, n := held[i].Bytes(), 1; n <= len(mem); n *= 2 {
			mem[0] = colour(i)
			copy(mem[n:], mem[:n])
		}
		time.Sleep(50 * time.Microsecond) // leaves the plugin a processor to start on
	}
	for i := range held {
		free(i)
	}
}

func pinnedBytes(t *testing.T, p mpool.Mpool) int64 {
	t.Helper()
	stats, err := mpool.StatsOf(p)
	testenv.Must(t, err)
	return stats.PinnedBytes
}

func TestPinsDieWithTheirPluginAndNeverReachItsSuccessor(t *testing.T) {
	for _, allocator := range []base.Allocator{base.Bucket, base.Direct} {
		t.Run(string(allocator), func(t *testing.T) {
			r := newRig(t)
			path := r.plugin("a")
			p := r.open(plugin.Options{Path: path, Params: pinning, Pool: base.Options{Allocator: allocator, Access: mpool.RemoteRead}})
			old := painted(t, p, 2*mib, 1)
			if reg, ok := old.Registration(); !ok || int(reg.RKey()) != latest(path) || pinnedBytes(t, p) != 2*mib {
				t.Fatalf("Registration = %v, %v with %d bytes pinned, want the plugin's key", reg.RKey(), ok, pinnedBytes(t, p))
			}
			kill(t, latest(path))
			eventually(t, "the report", func() bool { return r.logged("pins=1 bytes=2097152") == 1 })
			if _, ok := old.Registration(); ok || pinnedBytes(t, p) != 0 {
				t.Fatalf("after the kill, Registration is %v and %d bytes are pinned", ok, pinnedBytes(t, p))
			}

			young := painted(t, p, 3*mib, 2)
			if _, ok := old.Registration(); ok || !intact(old, 1) {
				t.Fatal("the old buffer has keys again, or has changed")
			}
			testenv.Must(t, errors.Join(p.Free(old), mpool.Trim(p)))
			if reg, ok := young.Registration(); !ok || int(reg.RKey()) != latest(path) || pinnedBytes(t, p) != 3*mib {
				t.Fatalf("Registration = %v, %v with %d bytes pinned, want the successor's key", reg.RKey(), ok, pinnedBytes(t, p))
			}
			testenv.Must(t, errors.Join(p.Free(young), p.Finalize()))
			if n := r.logged("msg=unpinned"); n != 1 {
				t.Errorf("the successor unpinned %d regions, want its own alone", n)
			}
		})
	}
}

func TestRegisterHasThePluginsKeysOnlyForItsRegionsWhileItLives(t *testing.T) {
	r := newRig(t)
	path := r.plugin("a")
	p := r.open(plugin.Options{Path: path, Params: pinning})
	b := painted(t, p, 100, 1)
	key := func(mem []byte) int {
		reg, err := p.Register(mem, mpool.LocalWrite)
		testenv.Must(t, err)
		testenv.Must(t, p.Deregister(reg))
		return int(reg.RKey())
	}
	if own, other := key(b.Bytes()), key(make([]byte, 100)); own != latest(path) || other != 0 {
		t.Fatalf("the keys are %d and %d, want the plugin's and mlock's", own, other)
	}
	outliving, err := p.Register(b.Bytes(), mpool.LocalWrite)
	testenv.Must(t, err)
	kill(t, latest(path))
	eventually(t, "the report", func() bool { return r.logged("pins died") == 1 })
	if got := key(b.Bytes()); got != 0 {
		t.Errorf("Register returned the dead key %d", got)
	}
	testenv.Must(t, errors.Join(p.Deregister(outliving), p.Free(b), p.Finalize()))
}

func TestAHungPluginDelaysOnlyGrowth(t *testing.T) {
	r := newRig(t)
	path := r.plugin("a")
	p := r.open(plugin.Options{Path: path, Timeout: 2 * time.Second})
	held := painted(t, p, 100, 1)
	r.inject(path, "hang")
	growth := make(chan error, 1)
	go func() { growth <- allocError(p, 2*mib) }()
	eventually(t, "the call", func() bool { return r.logged("waiting for the device") == 1 })
	testenv.Must(t, p.Free(painted(t, p, 5000, 2)))
	if len(growth) > 0 {
		t.Error("Alloc and Free waited for the call")
	}
	testenv.WantError(t, <-growth, mpool.ErrUnavailable, path, "did not answer Map within 2s", "waiting for the device")
	r.inject(path, "")
	painted(t, p, 2*mib, 3)
	if !intact(held, 1) {
		t.Error("the held buffer changed")
	}
}

func TestFinalizeEndsAStoppedPluginAndKeepsALeakWritable(t *testing.T) {
	r := newRig(t)
	path := r.plugin("a")
	p := r.open(plugin.Options{Path: path, Params: pinning, Timeout: 2 * time.Second})
	leak := painted(t, p, 100, 1)
	testenv.Must(t, syscall.Kill(latest(path), syscall.SIGSTOP))
	testenv.WantError(t, p.Finalize(), mpool.ErrLeak)
	if leak.Bytes()[0] = 1; !intact(leak, 1) {
		t.Error("the leaked buffer changed")
	}
}

func TestStartsThatFailAreSpacedOutAndQuoteThePlugin(t *testing.T) {
	r := newRig(t)
	path := r.plugin("a")
	p := r.open(plugin.Options{Path: path})
	testenv.Must(t, p.Free(painted(t, p, 100, 1)))
	held := painted(t, p, 100, 1)
	r.inject(path, "panic")
	testenv.WantError(t, allocError(p, 2*mib), mpool.ErrUnavailable, path, "exit status 2", "panic: the device is on fire")
	r.inject(path, "exit")
	eventually(t, "another start", func() bool { return strings.Contains(allocError(p, 2*mib).Error(), "licence has expired") })
	for range 100 {
		testenv.WantError(t, allocError(p, 2*mib), mpool.ErrUnavailable, path, "licence has expired")
		testenv.Must(t, p.Free(painted(t, p, 100, 2)))
	}
	if n := len(starts(path)); n > 10 {
		t.Errorf("the plugin was started %d times", n)
	}
	r.inject(path, "")
	eventually(t, "growth", func() bool { return allocError(p, 2*mib) == nil })
	if !intact(held, 1) {
		t.Error("the held buffer changed")
	}
}

func TestAPluginEndsAndCleansUpWhenItsHostIsKilled(t *testing.T) {
	for _, fault := range []string{"", "hang"} {
		r := newRig(t)
		path := r.plugin("a")
		r.inject(path, fault)
		host := testenv.Child(t, "host", path)
		out, err := host.StdoutPipe()
		testenv.Must(t, err)
		testenv.Must(t, host.Start())
		if fault == "" {
			_, err = bufio.NewReader(out).ReadString('\n')
			testenv.Must(t, err)
		}
		var sockets []string
		eventually(t, "the socket", func() bool {
			sockets, _ = filepath.Glob(r.sockets + "/*/*")
			return len(sockets) == 1
		})
		if dir, err := os.Stat(filepath.Dir(sockets[0])); err != nil || dir.Mode().Perm() != 0o700 {
			t.Errorf("the socket's directory is %v, %v, want a private one", dir, err)
		}
		testenv.Must(t, host.Process.Kill())
		_ = host.Wait()
		eventually(t, "the end of the plugin", func() bool { return !alive(latest(path)) })
	}
}

func TestAPluginOutlivesTheThreadThatOpenedIt(t *testing.T) {
	r := newRig(t)
	path := r.plugin("a")
	var p mpool.Mpool
	var err error
	var opening sync.WaitGroup
	opening.Go(func() {
		runtime.LockOSThread() // the thread ends with the goroutine
		p, err = plugin.Open(plugin.Options{Path: path})
	})
	opening.Wait()
	testenv.Must(t, err)
	time.Sleep(50 * time.Millisecond)
	testenv.Must(t, errors.Join(p.Free(painted(t, p, 100, 1)), p.Finalize()))
	if n := len(starts(path)); n != 1 {
		t.Errorf("the plugin was started %d times", n)
	}
}
