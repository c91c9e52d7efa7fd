package base_test

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func want(t *testing.T, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v, want %v", err, kind)
	}
}

// journal is a source and a registrar that notes its calls and fails on request.
type journal struct {
	calls            []string
	failPin, failEnd error
	short            bool
}

func (j *journal) note(call string) { j.calls = append(j.calls, call) }

func (j *journal) Map(size, align int) (base.Region, error) {
	j.note("map")
	if j.short {
		size /= 2
	}
	return base.Anonymous().Map(size, align)
}

func (j *journal) Unmap(r base.Region) error {
	j.note("unmap")
	return base.Anonymous().Unmap(r)
}

func (j *journal) Pin([]byte, mpool.Access) (base.Pinned, error) {
	j.note("pin")
	return base.Pinned{LKey: 7}, j.failPin
}

func (j *journal) Unpin(base.Pinned) error {
	j.note("unpin")
	return j.failEnd
}

func (j *journal) Close() error {
	j.note("close")
	return nil
}

func eachAllocator(t *testing.T, f func(*testing.T, *journal, mpool.Mpool)) {
	for _, allocator := range []base.Allocator{base.Bucket, base.Direct} {
		t.Run(string(allocator), func(t *testing.T) {
			j := new(journal)
			f(t, j, must(base.New(j, base.Spec{}, base.Options{Allocator: allocator, Registrar: j})))
		})
	}
}

func (j *journal) want(t *testing.T, calls ...string) {
	t.Helper()
	if !slices.Equal(j.calls, calls) {
		t.Fatalf("the calls were %v, want %v", j.calls, calls)
	}
}

func TestPinsEndBeforeMemoryAndMemoryBeforeItsSource(t *testing.T) {
	eachAllocator(t, func(t *testing.T, j *journal, p mpool.Mpool) {
		b := must(p.Alloc(100, 0))
		if r, ok := b.Registration(); !ok || r.LKey() != 7 || r.Len() != 100 || r.Addr() != b.Addr() {
			t.Fatalf("the registration is %+v, %v", r, ok)
		}
		want(t, p.Free(b), nil)
		want(t, p.Finalize(), nil)
		j.want(t, "map", "pin", "unpin", "unmap", "close")
	})
}

func TestAFailedPinLeavesNothingMapped(t *testing.T) {
	eachAllocator(t, func(t *testing.T, j *journal, p mpool.Mpool) {
		j.failPin = errors.New("no")
		_, err := p.Alloc(100, 0)
		want(t, err, j.failPin)
		j.want(t, "map", "pin", "unmap")
		want(t, p.Finalize(), nil)
	})
}

func TestMemoryThatCannotBeUnpinnedIsNotUsedAgain(t *testing.T) {
	eachAllocator(t, func(t *testing.T, j *journal, p mpool.Mpool) {
		b := must(p.Alloc(100, 0))
		j.failEnd = errors.New("no")
		want(t, errors.Join(p.Free(b), mpool.Trim(p)), j.failEnd)
		j.want(t, "map", "pin", "unpin")
		if again := must(p.Alloc(100, 0)); again.Addr() == b.Addr() {
			t.Fatal("the memory was handed out again")
		}
		want(t, p.Finalize(), mpool.ErrLeak)
	})
}

func TestAShortRegionIsRefused(t *testing.T) {
	eachAllocator(t, func(t *testing.T, j *journal, p mpool.Mpool) {
		j.short = true
		_, err := p.Alloc(1<<20, 0)
		want(t, err, mpool.ErrCorrupt)
		j.want(t, "map", "unmap")
		want(t, p.Finalize(), nil)
	})
}

func TestBadOptionsAreRefusedAndCloseTheSource(t *testing.T) {
	for _, c := range []struct {
		spec    base.Spec
		options base.Options
	}{
		{spec: base.Spec{Size: -1}},
		{spec: base.Spec{PageSize: 3000}},
		{options: base.Options{Allocator: "buddy"}},
		{options: base.Options{Access: mpool.RemoteRead}},
		{options: base.Options{Access: 1 << 20}},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			j := new(journal)
			_, err := base.New(j, c.spec, c.options)
			want(t, err, mpool.ErrInvalid)
			j.want(t, "close")
		})
	}
}

func lockedPages() int {
	status := must(os.ReadFile("/proc/self/status"))
	kib := must(strconv.Atoi(string(regexp.MustCompile(`VmLck:\s+(\d+)`).FindSubmatch(status)[1])))
	return kib << 10 / os.Getpagesize()
}

func TestAPageStaysLockedUntilItsLastRegistrationEnds(t *testing.T) {
	page, start := os.Getpagesize(), lockedPages()
	p := must(base.New(base.Anonymous(), base.Spec{}, base.Options{}))
	q := must(base.New(base.Anonymous(), base.Spec{}, base.Options{}))
	b := must(p.Alloc(8*page, page))
	locked := func(pages int) {
		t.Helper()
		if got := lockedPages() - start; got != pages {
			t.Fatalf("%d pages are locked, want %d", got, pages)
		}
	}
	outer := must(p.Register(b.Bytes()[1:6*page-1], mpool.LocalWrite))
	inner := must(q.Register(b.Bytes()[2*page+1:3*page+1], mpool.LocalWrite))
	must(q.Register(b.Bytes()[5*page:], mpool.LocalWrite))
	locked(8)
	want(t, p.Deregister(outer), nil)
	locked(5)
	want(t, q.Deregister(inner), nil)
	locked(3)
	want(t, q.Finalize(), nil)
	locked(0)
	want(t, errors.Join(p.Free(b), p.Finalize()), nil)
}

// full is a source that answers as the kernel does when it has no room.
type full struct {
	base.Source
	errno syscall.Errno
}

func (f full) Map(int, int) (base.Region, error) {
	return base.Region{}, os.NewSyscallError("mmap", f.errno)
}

func TestTheSystemsShortagesAreErrNoMemory(t *testing.T) {
	for errno, shortage := range map[syscall.Errno]bool{syscall.ENOMEM: true, syscall.ENOSPC: true, syscall.EDQUOT: true, syscall.EACCES: false} {
		for _, allocator := range []base.Allocator{base.Bucket, base.Direct} {
			pool := must(base.New(full{errno: errno}, base.Spec{}, base.Options{Allocator: allocator}))
			_, err := pool.Alloc(1, 0)
			if want(t, err, errno); errors.Is(err, mpool.ErrNoMemory) != shortage {
				t.Errorf("%s: got %v", allocator, err)
			}
			want(t, pool.Finalize(), nil)
		}
	}
}
