package bench

import (
	"errors"
	"math/bits"
	"testing"
	"time"

	"github.com/mcapool/mcapool/mpool"
)

// slots is a table of live blocks, whose loop is the same for every allocator.
type slots interface {
	// vacate frees the block in a slot, if there is one.
	vacate(slot int) error
	// occupy allocates a block for a vacant slot.
	occupy(slot, size int) ([]byte, error)
	// at returns the block in a slot.
	at(slot int) []byte
}

type poolSlots struct {
	pool   mpool.Mpool
	blocks []mpool.Buffer
}

// newPoolSlots returns a table that is emptied when b ends.
func newPoolSlots(b *testing.B, pool mpool.Mpool, count int) *poolSlots {
	s := &poolSlots{pool, make([]mpool.Buffer, count)}
	b.Cleanup(func() { freeBlocks(b, pool, s.blocks) })
	return s
}

func (s *poolSlots) vacate(slot int) error {
	block := s.blocks[slot]
	s.blocks[slot] = mpool.Buffer{}
	return s.pool.Free(block)
}

func (s *poolSlots) occupy(slot, size int) (_ []byte, err error) {
	s.blocks[slot], err = s.pool.Alloc(size, 0)
	return s.blocks[slot].Bytes(), err
}

func (s *poolSlots) at(slot int) []byte { return s.blocks[slot].Bytes() }

// goSlots takes its blocks from a syncPool, or from make if that is nil.
type goSlots struct {
	pool   *syncPool
	blocks [][]byte
}

func newGoSlots(pool *syncPool, count int) *goSlots { return &goSlots{pool, make([][]byte, count)} }

func (s *goSlots) vacate(slot int) error {
	if s.pool != nil && s.blocks[slot] != nil {
		s.pool.put(s.blocks[slot])
	}
	s.blocks[slot] = nil
	return nil
}

func (s *goSlots) occupy(slot, size int) ([]byte, error) {
	if s.pool != nil {
		s.blocks[slot] = s.pool.get(size)
	} else {
		s.blocks[slot] = make([]byte, size)
	}
	return s.blocks[slot], nil
}

func (s *goSlots) at(slot int) []byte { return s.blocks[slot] }

// refused reports whether err says that the pool is full. Any other error ends b.
func refused(b *testing.B, err error) bool {
	if err != nil && !errors.Is(err, mpool.ErrNoMemory) {
		b.Fatal(err)
	}
	return err != nil
}

// A histogram counts durations by their six leading bits, so to within 3%.
type histogram struct {
	counts [64 * 32]int
	total  int
	worst  time.Duration
}

func (h *histogram) add(d time.Duration) {
	shift := max(bits.Len64(uint64(d))-6, 0)
	h.counts[shift*32+int(d>>shift)]++
	h.total++
	h.worst = max(h.worst, d)
}

func (h *histogram) merge(other *histogram) {
	for i, n := range other.counts {
		h.counts[i] += n
	}
	h.total, h.worst = h.total+other.total, max(h.worst, other.worst)
}

// quantile returns nanoseconds that the fraction q of the durations do not exceed.
func (h *histogram) quantile(q float64) float64 {
	seen := 0
	for i, n := range h.counts {
		if seen += n; float64(seen) >= q*float64(h.total) {
			shift := max(i/32-1, 0)
			return float64(min(time.Duration(i-shift*32+1)<<shift-1, h.worst))
		}
	}
	return float64(h.worst)
}

func TestQuantilesAreAtMostThreePercentHigh(t *testing.T) {
	var even, odd histogram
	for d := time.Duration(1); d < 100_000; d += 2 {
		odd.add(d)
		even.add(d + 1)
	}
	even.merge(&odd)
	for q, want := range map[float64]float64{0.0005: 50, 0.5: 50_000, 0.9: 90_000, 1: 100_000} {
		if got := even.quantile(q); got < want || got > want*33/32 {
			t.Errorf("quantile %v is %v, want %v", q, got, want)
		}
	}
}
