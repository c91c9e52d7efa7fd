package heap

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/mcapool/mcapool/mpool"
)

// refusedShare returns the part of some requests that h refuses, when their sizes are
// log-uniform from 64 B and random buffers are freed to keep the given bytes live.
func refusedShare(t *testing.T, h *Heap, seed uint64, largest, target, requests int) float64 {
	t.Helper()
	random := rand.New(rand.NewPCG(seed, 2))
	var held []mpool.Buffer
	live, refused := 0, 0
	for range requests {
		size := int(64 * math.Pow(float64(largest)/64, random.Float64()))
		for live+size > target {
			i, last := random.IntN(len(held)), len(held)-1
			live -= len(held[i].Bytes())
			ok(t, h.Free(held[i]))
			held[i], held = held[last], held[:last]
		}
		if b, err := h.Alloc(size, 0); errors.Is(err, mpool.ErrNoMemory) {
			refused++
		} else {
			ok(t, err)
			held, live = append(held, b), live+size
		}
	}
	ok(t, h.Check())
	for _, b := range held {
		ok(t, h.Free(b))
	}
	return float64(refused) / float64(requests)
}

func TestSim(t *testing.T) { sim(t) }
func sim(t *testing.T) {
	for _, c := range []struct{ capacity, largest, percent int }{{1 << 20, 16 << 10, 25}, {4 << 20, 64 << 10, 50}, {32 << 20, 1 << 20, 60}, {2 << 20, 32 << 10, 40}, {8 << 20, 256 << 10, 55}, {32 << 20, 64 << 10, 70}, {16 << 20, 64 << 10, 60}, {8 << 20, 16 << 10, 60}, {128 << 20, 1 << 20, 70}} {
		var out []float64
		for seed := range uint64(4) {
			h := newPrivate(t, c.capacity, true)
			if seed%2 == 1 {
				h.cached = 0
			}
			n := 50000
			if seed >= 2 {
				n = 3000
			}
			out = append(out, math.Round(1e5*refusedShare(t, h, seed, c.largest, c.capacity/100*c.percent, n))/1e3)
		}
		t.Log(c, out)
	}
}
