package heap

import (
	"iter"
	"math/bits"
)

// bitmap is a set of small integers that peers change concurrently.
type bitmap []cell

func (b bitmap) has(i int) bool { return b[i>>6].load()&(1<<(i&63)) != 0 }
func (b bitmap) set(i int)      { b[i>>6].set(1 << (i & 63)) }
func (b bitmap) clear(i int)    { b[i>>6].clear(1 << (i & 63)) }

// add is set that leaves the cache line alone if it can, and reports whether it wrote.
func (b bitmap) add(i int) bool {
	if b.has(i) {
		return false
	}
	b.set(i)
	return true
}

// cover yields each cell that holds bits of [from, to), with the mask of those bits.
func (b bitmap) cover(from, to int) iter.Seq2[*cell, uint64] {
	return func(yield func(*cell, uint64) bool) {
		for from < to {
			n := min(64-from&63, to-from)
			if !yield(&b[from>>6], ^uint64(0)>>(64-n)<<(from&63)) {
				return
			}
			from += n
		}
	}
}

func (b bitmap) setRange(from, to int) {
	for c, mask := range b.cover(from, to) {
		c.set(mask)
	}
}

func (b bitmap) clearRange(from, to int) {
	for c, mask := range b.cover(from, to) {
		c.clear(mask)
	}
}

func (b bitmap) count(from, to int) int {
	n := 0
	for c, mask := range b.cover(from, to) {
		n += bits.OnesCount64(c.load() & mask)
	}
	return n
}

// nextSet returns the first member in [from, to), or to.
func (b bitmap) nextSet(from, to int) int {
	// A refusal reads all of the dirty bitmap, so pass over a cache line at a time.
	for ; from+512 <= to && b[from>>6].load()>>(from&63) == 0; from = from&^63 + 512 {
		l := (*[8]cell)(b[from>>6:])
		if l[1].load()|l[2].load()|l[3].load()|l[4].load()|l[5].load()|l[6].load()|l[7].load() != 0 {
			break
		}
	}
	return firstBit(from, to, func(at int) uint64 { return b[at>>6].load() })
}

// nextClear returns the first non-member in [from, to), or to.
func (b bitmap) nextClear(from, to int) int {
	return firstBit(from, to, func(at int) uint64 { return ^b[at>>6].load() })
}

// firstBit returns the first position in [from, to) whose bit is set, or to. Word
// returns the 64 bits that a position is among, and is inlined with this function.
func firstBit(from, to int, word func(at int) uint64) int {
	for ; from < to; from = from&^63 + 64 {
		if w := word(from) >> (from & 63); w != 0 {
			return min(from+bits.TrailingZeros64(w), to)
		}
	}
	return to
}
