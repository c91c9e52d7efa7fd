package base_test

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

func TestTrimReleasesPagesThatTheProgramHasLocked(t *testing.T) {
	const size = 1 << 20
	p := must(base.New(base.Anonymous(), base.Spec{Size: 2 * size}, base.Options{}))
	b, kept := must(p.Alloc(size, 0)), must(p.Alloc(1, 0))
	mem := b.Bytes()
	mem[0] = 1
	want(t, unix.Mlock(mem), nil) // to the kernel, this is what mlockall does to each mapping
	want(t, errors.Join(p.Free(b), mpool.Trim(p)), nil)
	canDiscard := unix.Madvise(mem[:0], unix.MADV_DONTNEED_LOCKED) == nil
	if committed := must(mpool.StatsOf(p)).CommittedBytes; canDiscard && (committed >= size || mem[0] != 0) {
		t.Errorf("%d bytes are committed, and the first is %d", committed, mem[0])
	}
	want(t, errors.Join(p.Free(kept), p.Finalize()), nil)
}

func TestMemoryThatCannotBeLockedIsNotBlamedOnTheLimit(t *testing.T) {
	page, start := os.Getpagesize(), lockedPages()
	p := must(base.New(base.Anonymous(), base.Spec{}, base.Options{}))
	file := must(os.Create(filepath.Join(t.TempDir(), "file")))
	for name, spoil := range map[string]func(mem []byte) error{
		"unmapped":        func(mem []byte) error { return sys.Unmap(mem[:page]) },
		"with a gap":      func(mem []byte) error { return sys.Unmap(mem[page : 2*page]) },
		"unreadable":      func(mem []byte) error { return unix.Mprotect(mem[page:], unix.PROT_NONE) },
		"beyond its file": func([]byte) error { return file.Truncate(int64(page)) },
	} {
		want(t, file.Truncate(int64(3*page)), nil)
		mem := must(sys.MapShared(int(file.Fd()), 0, 3*page, page))
		want(t, spoil(mem), nil)
		if _, err := p.Register(mem, 0); !errors.Is(err, mpool.ErrInvalid) || strings.Contains(err.Error(), "ulimit") {
			t.Errorf("%s: %v", name, err)
		}
		if lockedPages() != start {
			t.Errorf("%s: a part stays locked", name)
		}
		want(t, sys.Unmap(mem[2*page:]), nil) // the gaps may be another's by now
	}
	want(t, errors.Join(file.Close(), p.Finalize()), nil)
}

func TestDeregisterLeavesTheProgramsOwnLocks(t *testing.T) {
	page := os.Getpagesize()
	p := must(base.New(base.Anonymous(), base.Spec{}, base.Options{}))
	mem := mapped(t, 6*page)
	wantLocked := func(pages ...int) {
		t.Helper()
		for i := range 6 {
			// The kernel refuses this advice for a locked page.
			if got := unix.Madvise(mem[i*page:][:page], unix.MADV_DONTNEED) != nil; got != slices.Contains(pages, i) {
				t.Fatalf("page %d is locked: %v; want the pages %v", i, got, pages)
			}
		}
	}
	want(t, errors.Join(unix.Mlock(mem[page:3*page]), unix.Mlock(mem[5*page:])), nil)
	first, second := must(p.Register(mem[:4*page], 0)), must(p.Register(mem[2*page:], 0))
	want(t, p.Deregister(first), nil)
	wantLocked(1, 2, 3, 4, 5)
	want(t, p.Deregister(second), nil)
	wantLocked(1, 2, 5)
	want(t, unix.Munlock(mem), nil)
	want(t, p.Deregister(must(p.Register(mem, 0))), nil)
	wantLocked()
	want(t, p.Finalize(), nil)
}

// exhaustMappings brings the process to vm.max_map_count until undo is called.
func exhaustMappings(t *testing.T) (undo func()) {
	limit := must(strconv.Atoi(strings.TrimSpace(string(must(os.ReadFile("/proc/sys/vm/max_map_count"))))))
	if limit > 1<<21 {
		testenv.Missing(t, "a vm.max_map_count that can be reached: it is %d", limit)
	}
	page := os.Getpagesize()
	area := must(unix.Mmap(-1, 0, (limit+2)*page, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE))
	for pair := range slices.Chunk(area, 2*page) {
		if unix.Mprotect(pair[:page], unix.PROT_READ) != nil {
			break
		}
	}
	return func() { want(t, unix.Munmap(area), nil) }
}

func TestAnUnpinThatTheKernelRefusesCanBeRepeated(t *testing.T) {
	page := os.Getpagesize()
	mem, r := mapped(t, 3*page), base.Mlock()
	var pinned []base.Pinned
	for part := range slices.Chunk(mem, page) {
		pinned = append(pinned, must(r.Pin(part, local)))
	}
	undo := exhaustMappings(t)
	err := r.Unpin(pinned[1])
	undo()
	testenv.WantError(t, err, mpool.ErrNoMemory, "vm.max_map_count")
	for _, p := range pinned {
		want(t, r.Unpin(p), nil)
	}
	if start := uintptr(unsafe.Pointer(&mem[0])); sys.AnyMlocked(start, start+uintptr(len(mem))) {
		t.Error("a page is still locked")
	}
}

func TestEachRefusalOfMlockNamesItsOwnCause(t *testing.T) {
	testenv.InOwnProcess(t, func() {
		page, r := os.Getpagesize(), base.Mlock()
		mem := mapped(t, 32*page)
		pin := func(from, to int) error {
			_, err := r.Pin(mem[from*page:to*page], 0)
			return err
		}
		wantOnly := func(err, kind error, remedy string) {
			t.Helper()
			for _, phrase := range []string{"ulimit -l", "vm.max_map_count", "readable", "seccomp", "free some memory"} {
				if !errors.Is(err, kind) || strings.Contains(err.Error(), phrase) != (phrase == remedy) {
					t.Errorf("got %v, want %v with only the remedy %q", err, kind, remedy)
					return
				}
			}
		}
		testenv.LimitMemlock(t, 0)
		wantOnly(pin(0, 1), mpool.ErrNoMemory, "ulimit -l")
		testenv.LimitMemlock(t, uint64(8*page))
		want(t, unix.Mlock(mem[26*page:]), nil) // the program's own locks count too
		wantOnly(pin(0, 3), mpool.ErrNoMemory, "ulimit -l")
		want(t, unix.Munlock(mem), nil)

		want(t, errors.Join(pin(20, 21), unix.Mprotect(mem[20*page:21*page], unix.PROT_NONE)), nil)
		wantOnly(pin(20, 21), mpool.ErrInvalid, "readable")

		want(t, unix.Mprotect(mem[4*page:5*page], unix.PROT_READ), nil)
		runtime.GC() // the Go heap cannot grow at the limit
		undo := exhaustMappings(t)
		inside, across := pin(10, 11), pin(4, 6) // the second locks one mapping before it fails
		undo()
		wantOnly(inside, mpool.ErrNoMemory, "vm.max_map_count")
		wantOnly(across, mpool.ErrNoMemory, "vm.max_map_count")

		testenv.Refuse(t, testenv.Refusal{Call: unix.SYS_MLOCK, Errno: unix.EAGAIN})
		wantOnly(pin(0, 1), mpool.ErrNoMemory, "free some memory")
		testenv.Refuse(t, testenv.Refusal{Call: unix.SYS_MLOCK, Errno: unix.EPERM}) // the latest filter decides
		wantOnly(pin(0, 1), mpool.ErrUnavailable, "seccomp")
	})
}
