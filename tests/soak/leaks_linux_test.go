package soak

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/internal/testenv/pages"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/hugepage"
	"github.com/mcapool/mcapool/mpool/rdma"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/mpool/sm/segment"
)

// A leak takes something in dir, and returns what gives it back.
type leak func(dir string) (undo func() error)

func TestTheInventoryShowsEachKindOfLeak(t *testing.T) {
	leaks := map[string]leak{
		"descriptors": func(dir string) func() error { return got(os.Open(dir)).Close },
		"files": func(dir string) func() error {
			path := filepath.Join(dir, "file")
			ok(os.WriteFile(path, nil, 0o600))
			return func() error { return os.Remove(path) }
		},
		"mapped bytes of": func(dir string) func() error {
			return got(segment.Create(segment.Options{DataSize: 1, Dir: dir})).Close
		},
		"System V segments": func(string) func() error {
			return got(segment.Create(segment.Options{DataSize: 1, Backing: segment.SystemV})).Close
		},
		"locked KiB": func(string) func() error {
			return occupy(anon.Open(anon.Options{Pool: base.Options{Registrar: base.Mlock()}}))
		},
		"goroutines": func(string) func() error { return parkThreads(1) },
		"threads":    func(string) func() error { return parkThreads(2 * spareThreads) },
		"child processes": func(string) func() error {
			cmd := exec.Command("true")
			ok(cmd.Start())
			return cmd.Wait
		},
	}
	if !raceDetector {
		leaks["mapped bytes that are anonymous"] = mapPage(unix.PROT_READ|unix.PROT_WRITE, 0)
		leaks["mapped bytes that are only reserved"] = mapPage(unix.PROT_NONE, unix.MAP_NORESERVE)
	}
	wantShown(t, leaks)
}

func TestGuestInventoryShowsPinsAndHugePages(t *testing.T) {
	pages.InGuest(t)
	wantShown(t, map[string]leak{
		"pinned KiB":      func(string) func() error { return occupy(rdma.Open(rdma.Options{})) },
		"huge pages' KiB": func(string) func() error { return occupy(hugepage.Open(hugepage.Options{})) },
	})
}

func wantShown(t *testing.T, leaks map[string]leak) {
	isolated(t, func(dir string) {
		for name, plant := range leaks {
			start := takeInventory(dir)
			undo := plant(dir)
			if err := takeInventory(dir).beyond(start); err == nil || !strings.Contains("\n"+err.Error(), "\n"+name) {
				t.Errorf("a leak of %s was reported as: %v", name, err)
			}
			testenv.Must(t, undo())
			testenv.Must(t, eventually(hangLimit, func() error {
				if takeInventory(dir)["goroutines"] > start["goroutines"] {
					return errors.New("goroutines are left")
				}
				return nil
			}))
		}
	})
}

func got[T any](v T, err error) T {
	ok(err)
	return v
}

func occupy(pool mpool.Mpool, err error) (undo func() error) {
	ok(err)
	b := got(pool.Alloc(1, 0))
	return func() error { return errors.Join(pool.Free(b), pool.Finalize()) }
}

func mapPage(protection, flags int) leak {
	return func(string) func() error {
		page := got(unix.Mmap(-1, 0, os.Getpagesize(), protection, unix.MAP_PRIVATE|unix.MAP_ANON|flags))
		return func() error { return unix.Munmap(page) }
	}
}

func parkThreads(n int) (undo func() error) {
	var parked sync.WaitGroup
	parked.Add(n)
	release := make(chan struct{})
	for range n {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			parked.Done()
			<-release
		}()
	}
	parked.Wait()
	return func() error {
		close(release)
		return nil
	}
}

func TestTheCalmShowsALostBlockAndDamagedMetadata(t *testing.T) {
	dir := t.TempDir()
	pool := got(sm.Open(sm.Options{Dir: dir, Name: "pool", Size: mib}))
	defer func() { _ = pool.Finalize() }()
	testenv.Must(t, errors.Join(takeAll(pool), checkHeap(pool)))
	got(mpool.Transfer(pool, got(pool.Alloc(1, 0))))
	if err := takeAll(pool); !errors.Is(err, mpool.ErrNoMemory) {
		t.Errorf("with a block lost: %v", err)
	}
	meta := got(os.OpenFile(filepath.Join(dir, "mcapool.pool.meta"), os.O_WRONLY, 0))
	const slotsUsedAt = 256
	got(meta.WriteAt([]byte{0xff, 0xff}, slotsUsedAt))
	testenv.Must(t, meta.Close())
	if err := checkHeap(pool); !errors.Is(err, mpool.ErrCorrupt) {
		t.Errorf("with a damaged header: %v", err)
	}
}

func TestAStampShowsAnyChangedByte(t *testing.T) {
	const s stamp = 0x0102030405060708
	for _, size := range []int{1, 8, 9, 100} {
		mem := make([]byte, size)
		for i := range mem {
			s.write(mem)
			whole := s.fills(mem)
			if mem[i] = 0; !whole || s.fills(mem) {
				t.Errorf("byte %d of %d", i, size)
			}
		}
	}
}
