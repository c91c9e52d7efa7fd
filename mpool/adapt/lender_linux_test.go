package adapt_test

import (
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"weak"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/adapt"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/sm"
)

// A lender is what the adapters that hand out bare slices have in common.
type lender struct {
	get func() []byte
	put func([]byte)
	err func() error
}

const lent = 1024

// eachLender runs test for each adapter on each kind of pool, which must end empty.
func eachLender(t *testing.T, test func(t *testing.T, pool mpool.Mpool, newLender func() lender)) {
	const size = 4 << 20
	for kind, open := range map[string]func() (mpool.Mpool, error){
		"anon": func() (mpool.Mpool, error) { return anon.Open(anon.Options{Size: size}) },
		"debug": func() (mpool.Mpool, error) {
			return anon.Open(anon.Options{Size: size, Pool: base.Options{Debug: true}})
		},
		"direct": func() (mpool.Mpool, error) {
			return anon.Open(anon.Options{Size: size, Pool: base.Options{Allocator: base.Direct}})
		},
		"sm": func() (mpool.Mpool, error) { return sm.Open(sm.Options{Size: size, Backing: sm.Memfd}) },
	} {
		for _, adapter := range []string{"BufferPool", "Arrow"} {
			t.Run(kind+"/"+adapter, func(t *testing.T) {
				pool, err := open()
				testenv.Must(t, err)
				test(t, pool, func() lender {
					if adapter == "Arrow" {
						a := newAllocator(t, pool)
						return lender{func() []byte { return a.Allocate(lent) }, a.Free, a.Err}
					}
					p, err := adapt.NewBufferPool(pool, lent)
					testenv.Must(t, err)
					return lender{p.Get, p.Put, p.Err}
				})
				testenv.Must(t, pool.Finalize())
			})
		}
	}
}

func TestAnySliceOfABufferFreesThatBufferAlone(t *testing.T) {
	eachLender(t, func(t *testing.T, pool mpool.Mpool, newLender func() lender) {
		l := newLender()
		for _, cut := range [][3]int{{16, lent, lent}, {16, 32, 48}, {0, 1, 1}, {0, 0, 0}, {lent - 1, lent, lent}, {lent, lent, lent}} {
			before, mem, after := l.get(), l.get(), l.get()
			l.put(mem[cut[0]:cut[1]:cut[2]])
			for _, neighbour := range [][]byte{before, after} {
				_, err := mpool.Lookup(pool, neighbour)
				testenv.Must(t, err)
				l.put(neighbour)
			}
			if live := stats(t, pool).LiveBuffers; live != 0 {
				t.Fatalf("the slice %v left %d buffers", cut, live)
			}
		}
		l.put(nil)
		l.put(make([]byte, 0))
		testenv.Must(t, l.err())
	})
}

func TestMemoryThatAnAdapterNeverGaveIsLeftAloneAndReported(t *testing.T) {
	eachLender(t, func(t *testing.T, pool mpool.Mpool, newLender func() lender) {
		b, err := pool.Alloc(lent, 0)
		testenv.Must(t, err)
		other := newLender()
		others := other.get()
		for _, mem := range [][]byte{b.Bytes(), b.Bytes()[16:], others, make([]byte, lent)} {
			l := newLender()
			l.put(mem)
			testenv.WantError(t, l.err(), mpool.ErrInvalid, "left alone")
		}
		other.put(others)
		testenv.Must(t, other.err())
		testenv.Must(t, pool.Free(b))
	})
}

func TestGivingBackTooLateSparesTheBlocksNextOwner(t *testing.T) {
	eachLender(t, func(t *testing.T, pool mpool.Mpool, newLender func() lender) {
		for _, throughAdapter := range []bool{true, false} {
			l := newLender()
			mem := l.get()
			if throughAdapter {
				l.put(mem)
			} else {
				b, err := mpool.Lookup(pool, mem)
				testenv.Must(t, err)
				testenv.Must(t, pool.Free(b))
			}
			next, err := pool.Alloc(lent, 0)
			testenv.Must(t, err)
			if l.put(mem); l.err() == nil {
				t.Errorf("giving back %#x was not reported", raw.Addr(mem))
			}
			testenv.Must(t, pool.Free(next))
		}
	})
}

func TestManyBuffersComeBackInAnyOrderFromAnyGoroutine(t *testing.T) {
	eachLender(t, func(t *testing.T, _ mpool.Mpool, newLender func() lender) {
		l := newLender()
		var workers sync.WaitGroup
		for seed := range uint64(4) {
			workers.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				held := make([][]byte, 200)
				for range 1000 {
					i, from := random.IntN(len(held)), random.IntN(lent)
					l.put(held[i])
					held[i] = l.get()[from : from : lent-random.IntN(2)]
				}
				for _, mem := range held {
					l.put(mem)
				}
			})
		}
		workers.Wait()
		testenv.Must(t, l.err())
	})
}

func TestAFallbackThatIsNeverGivenBackIsCollected(t *testing.T) {
	a := newAllocator(t, openAnon(t, 64<<10))
	forgotten := weak.Make(&a.Allocate(1 << 20)[0])
	runtime.GC()
	if forgotten.Value() != nil || a.Fallbacks() != 1 {
		t.Errorf("the buffer is still there, after %d fallbacks", a.Fallbacks())
	}
}
