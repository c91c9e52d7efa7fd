package format

import (
	"iter"
	"math/bits"
)

// Bitmap is a set of small integers that peers change concurrently.
type Bitmap []Cell

func (b Bitmap) Has(i int) bool { return b[i>>6].Load()&(1<<(i&63)) != 0 }
func (b Bitmap) Set(i int)      { b[i>>6].Set(1 << (i & 63)) }
func (b Bitmap) Clear(i int)    { b[i>>6].Clear(1 << (i & 63)) }

// Add is Set that leaves the cache line alone if it can, and reports whether it wrote.
func (b Bitmap) Add(i int) bool {
	if b.Has(i) {
		return false
	}
	b.Set(i)
	return true
}

// cover yields each cell that holds bits of [from, to), with the mask of those bits.
func (b Bitmap) cover(from, to int) iter.Seq2[*Cell, uint64] {
	return func(yield func(*Cell, uint64) bool) {
		for from < to {
			n := min(64-from&63, to-from)
			if !yield(&b[from>>6], ^uint64(0)>>(64-n)<<(from&63)) {
				return
			}
			from += n
		}
	}
}

func (b Bitmap) SetRange(from, to int) {
	for c, mask := range b.cover(from, to) {
		c.Set(mask)
	}
}

func (b Bitmap) ClearRange(from, to int) {
	for c, mask := range b.cover(from, to) {
		c.Clear(mask)
	}
}

func (b Bitmap) Count(from, to int) int {
	n := 0
	for c, mask := range b.cover(from, to) {
		n += bits.OnesCount64(c.Load() & mask)
	}
	return n
}

// NextSet returns the first member in [from, to), or to.
func (b Bitmap) NextSet(from, to int) int {
	// A refusal reads all of the dirty bitmap, so pass over a cache line at a time.
	for ; from+512 <= to && b[from>>6].Load()>>(from&63) == 0; from = from&^63 + 512 {
		l := (*[8]Cell)(b[from>>6:])
		if l[1].Load()|l[2].Load()|l[3].Load()|l[4].Load()|l[5].Load()|l[6].Load()|l[7].Load() != 0 {
			break
		}
	}
	return FirstBit(from, to, func(at int) uint64 { return b[at>>6].Load() })
}

// NextClear returns the first non-member in [from, to), or to.
func (b Bitmap) NextClear(from, to int) int {
	return FirstBit(from, to, func(at int) uint64 { return ^b[at>>6].Load() })
}

// FirstBit returns the first position in [from, to) whose bit is set, or to. Word
// returns the 64 bits that a position is among, and is inlined with this function.
func FirstBit(from, to int, word func(at int) uint64) int {
	for ; from < to; from = from&^63 + 64 {
		if w := word(from) >> (from & 63); w != 0 {
			return min(from+bits.TrailingZeros64(w), to)
		}
	}
	return to
}
