package components

import (
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/sm"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

// room is a bounded pool, and a test that fails if it refuses.
type room struct {
	*testing.T
	mpool.Mpool
}

func (r room) alloc(size int) mpool.Buffer {
	r.Helper()
	return r.realloc(mpool.Buffer{}, size)
}

func (r room) realloc(b mpool.Buffer, size int) mpool.Buffer {
	r.Helper()
	b, err := r.Realloc(b, size)
	testenv.Must(r.T, err)
	return b
}

func (r room) free(buffers ...mpool.Buffer) {
	r.Helper()
	for _, b := range buffers {
		testenv.Must(r.T, r.Free(b))
	}
}

// eachRoom runs body on each kind of pool of the given size.
func eachRoom(t *testing.T, size int, body func(room)) {
	t.Helper()
	shared := func(onDemand bool) (mpool.Mpool, error) {
		return sm.Open(sm.Options{Size: size, Backing: sm.Memfd, OnDemand: onDemand})
	}
	for name, open := range map[string]func() (mpool.Mpool, error){
		"anon":      func() (mpool.Mpool, error) { return anon.Open(anon.Options{Size: size}) },
		"sm":        func() (mpool.Mpool, error) { return shared(false) },
		"on_demand": func() (mpool.Mpool, error) { return shared(true) },
	} {
		t.Run(name, func(t *testing.T) {
			p, err := open()
			testenv.Must(t, err)
			defer func() { testenv.Must(t, p.Finalize()) }()
			body(room{t, p})
		})
	}
}

func TestBodiesOfUnknownLengthTakeOnlyTheRoomThatTheyKeep(t *testing.T) {
	eachRoom(t, 16*mib, func(r room) {
		var bodies []mpool.Buffer
		for range 12_000 {
			bodies = append(bodies, r.realloc(r.alloc(256*kib), 1000))
		}
		r.free(bodies...)
	})
}

func TestAGrowingBufferUsesTheRoomOnBothSides(t *testing.T) {
	eachRoom(t, 16*mib, func(r room) {
		below, b := r.alloc(4*mib), r.alloc(8*mib)
		random := rand.NewChaCha8([32]byte{})
		_, _ = random.Read(b.Bytes())
		contents, old := string(b.Bytes()), b
		r.free(below)
		b = r.realloc(b, 15*mib)
		if string(b.Bytes()[:8*mib]) != contents {
			r.Error("the contents changed")
		}
		testenv.WantError(r.T, r.Free(old), mpool.ErrStale)
		r.free(r.alloc(mib), b)
		r.free(r.alloc(16 * mib))
	})
}

func TestASmallBlockDoesNotSplitTheRoom(t *testing.T) {
	for _, trim := range []bool{false, true} {
		eachRoom(t, 64*mib, func(r room) {
			if trim {
				testenv.Must(r.T, mpool.Trim(r.Mpool))
			}
			r.free(r.alloc(32 * mib))
			small := r.alloc(64)
			r.free(r.alloc(63*mib), small)
		})
	}
}

// TestMixedSizesAreRarelyRefused frees random buffers to keep a part of the pool live.
// Sizes are log-uniform from 64 B.
func TestMixedSizesAreRarelyRefused(t *testing.T) {
	const requests = 40_000
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // a move to another P's cache would make each run differ
	for _, c := range []struct{ size, largest, percent int }{
		{mib, 16 * kib, 25}, {4 * mib, 64 * kib, 50}, {32 * mib, mib, 60},
		{2 * mib, 32 * kib, 25}, {6 * mib, 96 * kib, 50}, {8 * mib, 128 * kib, 50}, {16 * mib, 256 * kib, 50}, // the manual's rule
	} {
		eachRoom(t, c.size, func(r room) {
			random := rand.New(rand.NewPCG(1, 2))
			var held []mpool.Buffer
			live, refused := 0, 0
			for range requests {
				size := int(64 * math.Pow(float64(c.largest)/64, random.Float64()))
				for live+size > c.size/100*c.percent {
					i, last := random.IntN(len(held)), len(held)-1
					live -= len(held[i].Bytes())
					r.free(held[i])
					held[i], held = held[last], held[:last]
				}
				if b, err := r.Alloc(size, 0); errors.Is(err, mpool.ErrNoMemory) {
					refused++
				} else {
					testenv.Must(r.T, err)
					held, live = append(held, b), live+size
				}
			}
			r.free(held...)
			if refused >= requests/1000 {
				r.Errorf("%+v: %d of %d requests were refused", c, refused, requests)
			}
		})
	}
}

func TestBuffersOfOneSizeFillASmallPool(t *testing.T) {
	for size, want := range map[int]int{1100: 16 * 56, 5000: 16 * 12, 36_000: 26, 70_000: 12} {
		eachRoom(t, mib, func(r room) {
			var held []mpool.Buffer
			for b, err := r.Alloc(size, 0); err == nil; b, err = r.Alloc(size, 0) {
				held = append(held, b)
			}
			if len(held) < want {
				r.Errorf("it holds %d buffers of %d bytes, not %d", len(held), size, want)
			}
			r.free(held...)
		})
	}
}
