package adapt_test

import (
	"bytes"
	"errors"
	"math"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/adapt"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/sm"
)

// The tests that import Arrow are in tests/arrow.

func newAllocator(t *testing.T, pool mpool.Mpool) *adapt.ArrowAllocator {
	t.Helper()
	a, err := adapt.NewArrowAllocator(pool)
	testenv.Must(t, err)
	return a
}

func panicOf(f func()) (err error) {
	defer func() { err, _ = recover().(error) }()
	f()
	return nil
}

func TestArrowMemoryIsAlignedKeptAndOtherwiseZero(t *testing.T) {
	a := newAllocator(t, dirty{openAnon(t, 0)})
	sizes := rapid.SliceOfN(rapid.IntRange(0, 200_000), 1, 8)
	for seed := range 200 {
		var mem, kept []byte
		for step, size := range sizes.Example(seed) {
			if step == 0 {
				mem = a.Allocate(size)
			} else {
				mem = a.Reallocate(size, mem)
			}
			want := make([]byte, size)
			copy(want, kept)
			if mem == nil || !bytes.Equal(mem, want) || size > 0 && raw.Addr(mem)%64 != 0 {
				t.Fatalf("seed %d: wrong memory at %p, going from %d to %d bytes", seed, mem, len(kept), size)
			}
			fill(mem, byte(step+1))
			mem = mem[:size>>(seed%3*10)] // whole, shortened or empty
			kept = bytes.Clone(mem)
		}
		a.Free(mem)
	}
	a.Free(nil)
	testenv.Must(t, a.Err())
}

func TestArrowUsesTheGoHeapWhileThePoolIsFullAndSaysSo(t *testing.T) {
	pool := openAnon(t, 128<<10)
	var told []error
	a, err := adapt.NewArrowAllocatorWith(pool, adapt.ArrowOptions{OnFallback: func(err error) { told = append(told, err) }})
	testenv.Must(t, err)
	mem, rest := a.Allocate(64<<10), a.Allocate(64<<10)
	fill(mem, 7)
	small, large := a.Allocate(3), a.Allocate(1<<20)
	mem = a.Reallocate(100<<10, mem)
	for i, got := range [][]byte{small, large, mem[64<<10:]} {
		if want := make([]byte, []int{3, 1 << 20, 36 << 10}[i]); !bytes.Equal(got, want) || raw.Addr(got)%64 != 0 {
			t.Errorf("fallback %d has %d bytes at %p, or they are not zero", i, len(got), got)
		}
	}
	if s := stats(t, pool); len(told) != 3 || a.Fallbacks() != 3 || s.LiveBytes != 64<<10 {
		t.Fatalf("told of %d fallbacks and counted %d, with %d bytes live", len(told), a.Fallbacks(), s.LiveBytes)
	}
	for i, want := range []error{mpool.ErrNoMemory, mpool.ErrTooLarge, mpool.ErrNoMemory} {
		testenv.WantError(t, told[i], want)
		testenv.WantError(t, told[i], adapt.ErrFallback)
	}

	mem = a.Reallocate(3, mem)
	if _, err := mpool.Lookup(pool, mem); err != nil || !bytes.Equal(mem, []byte{7, 7, 7}) {
		t.Errorf("with room in the pool again, Reallocate gave %v (error: %v)", mem, err)
	}
	for _, mem := range [][]byte{mem, rest, small, large[5:6:7]} {
		a.Free(mem)
	}
	if err := a.Err(); !errors.Is(err, told[0]) || errors.Is(err, mpool.ErrInvalid) {
		t.Errorf("Err is %v, want only the first fallback", err)
	}
}

func TestArrowCanRecoverFromASizeThatNoHeapCanSupply(t *testing.T) {
	a := newAllocator(t, openAnon(t, 128<<10))
	mem := a.Allocate(64)
	for size, want := range map[int]error{-1: mpool.ErrInvalid, 1 << 46: mpool.ErrTooLarge, math.MaxInt: mpool.ErrTooLarge} {
		testenv.WantError(t, panicOf(func() { a.Allocate(size) }), want)
		testenv.WantError(t, panicOf(func() { a.Reallocate(size, mem) }), want)
	}
	a.Free(mem)
	testenv.Must(t, a.Err())
}

func TestArrowReportsAnOverrunThatReallocateFindsAndGoesOn(t *testing.T) {
	pool, err := anon.Open(anon.Options{Pool: base.Options{Debug: true}})
	testenv.Must(t, err)
	a := newAllocator(t, pool)
	mem := a.Allocate(2)
	copy(unsafe.Slice(&mem[0], 3), "abc")
	if mem = a.Reallocate(4, mem); string(mem) != "ab\x00\x00" || a.Fallbacks() != 0 {
		t.Errorf("got %q, after %d fallbacks", mem, a.Fallbacks())
	}
	a.Free(mem)
	testenv.WantError(t, a.Err(), mpool.ErrCorrupt)
	testenv.Must(t, pool.Finalize())
}

func TestArrowReallocatesATailAndLeavesAnothersBufferAlone(t *testing.T) {
	pool := openAnon(t, 0)
	a := newAllocator(t, pool)
	mem := a.Allocate(4)
	copy(mem, "abcd")
	if mem = a.Reallocate(3, mem[2:]); string(mem) != "cd\x00" || raw.Addr(mem)%64 != 0 {
		t.Errorf("got %q at %p", mem, mem)
	}
	a.Free(mem)
	testenv.Must(t, a.Err())

	other, err := pool.Alloc(64, 0)
	testenv.Must(t, err)
	a.Free(a.Reallocate(1<<20, other.Bytes()))
	testenv.WantError(t, a.Err(), mpool.ErrInvalid)
	testenv.Must(t, pool.Free(other))
}

func TestArrowPanicsWithThePoolsErrorOnRequestAndLosesNothing(t *testing.T) {
	pool := openAnon(t, 128<<10)
	_, err := adapt.NewArrowAllocatorWith(pool, adapt.ArrowOptions{Panic: true, OnFallback: func(error) {}})
	testenv.WantError(t, err, mpool.ErrInvalid)
	a, err := adapt.NewArrowAllocatorWith(pool, adapt.ArrowOptions{Panic: true})
	testenv.Must(t, err)
	mem, rest := a.Allocate(64<<10), a.Allocate(64<<10)
	fill(mem, 7)
	testenv.WantError(t, panicOf(func() { a.Allocate(64) }), mpool.ErrNoMemory)
	testenv.WantError(t, panicOf(func() { a.Allocate(1 << 20) }), mpool.ErrTooLarge)
	testenv.WantError(t, panicOf(func() { a.Allocate(-1) }), mpool.ErrInvalid)
	testenv.WantError(t, panicOf(func() { a.Reallocate(100<<10, mem) }), mpool.ErrNoMemory)
	testenv.WantError(t, panicOf(func() { a.Reallocate(-1, mem) }), mpool.ErrInvalid)

	if mem = a.Reallocate(3, mem); !bytes.Equal(mem, []byte{7, 7, 7}) {
		t.Errorf("shrinking in a full pool gave %v", mem)
	}
	a.Free(mem)
	a.Free(rest)
	testenv.Must(t, a.Err())
}

func TestArrowKeepsTheFirstBadFreeForErr(t *testing.T) {
	pool := openAnon(t, 0)
	a := newAllocator(t, pool)
	mem := a.Allocate(64)
	a.Free(mem)
	a.Free(mem)
	a.Free(make([]byte, 64))
	testenv.WantError(t, a.Err(), mpool.ErrStale)

	a = newAllocator(t, pool)
	if mem = a.Reallocate(4, []byte("go")); string(mem) != "go\x00\x00" {
		t.Errorf("Go memory was reallocated as %q", mem)
	}
	testenv.WantError(t, a.Err(), mpool.ErrInvalid)

	a = newAllocator(t, pool)
	testenv.WantError(t, pool.Finalize(), mpool.ErrLeak)
	a.Free(mem)
	testenv.WantError(t, a.Err(), mpool.ErrClosed)
}

func TestArrowResizesASharedBlockByLeavingItToTheOtherPeer(t *testing.T) {
	options := sm.Options{Dir: t.TempDir(), Size: 1 << 20}
	pool, err := sm.Open(options)
	testenv.Must(t, err)
	peer, err := sm.Open(options)
	testenv.Must(t, err)
	a := newAllocator(t, pool)
	mem := a.Allocate(2)
	copy(mem, "ab")
	b, err := mpool.Lookup(pool, mem)
	testenv.Must(t, err)
	handle, err := mpool.Share(pool, b)
	testenv.Must(t, err)
	imported, err := mpool.Import(peer, handle)
	testenv.Must(t, err)

	mem = a.Reallocate(3, mem)
	mem[0] = 'x'
	if string(mem) != "xb\x00" || string(imported.Bytes()) != "ab" {
		t.Errorf("Arrow has %q and the peer %q", mem, imported.Bytes())
	}
	a.Free(mem)
	testenv.Must(t, a.Err())
	testenv.Must(t, peer.Free(imported))
	testenv.Must(t, peer.Finalize())
	testenv.Must(t, pool.Finalize())
}
