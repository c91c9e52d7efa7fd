package mpooltest

import (
	"testing"

	"github.com/mcapool/mcapool/mpool"
)

var freeChecks = []check{
	{"TwiceIsStale", func(t *testing.T, p *pool) {
		for _, size := range assortedSizes {
			b := p.alloc(size, 0)
			p.free(b)
			p.wantRefused("a freed buffer", b, mpool.ErrStale)

			first, second := p.alloc(size, 0), p.alloc(size, 0)
			ok(t, "Alloc after a double free", checkDisjoint([]mpool.Buffer{first, second}))
			p.free(first, second)
		}
		p.wantAllRoom()
	}},

	{"AfterReuseIsStale", func(t *testing.T, p *pool) {
		for _, size := range assortedSizes {
			old := p.alloc(size, 0)
			p.free(old)
			// A generation of 8 bits would come round within this many reuses.
			for range rounds(300) {
				b := p.alloc(size, 0)
				want(t, "Free of a buffer whose block was reused", p.Free(old), mpool.ErrStale)
				p.free(b)
			}
			b := p.filled(size, size)
			p.wantRefused("a buffer whose block was reused", old, mpool.ErrStale)
			p.wantLive(1, size)
			p.intact("the block's new buffer", b, size)
			p.free(b)
		}
	}},

	{"AfterReuseInAnotherSizeIsStale", func(t *testing.T, p *pool) {
		var old []mpool.Buffer
		for range 2 {
			for _, size := range append([]int{p.limit()}, assortedSizes...) {
				if size == 0 {
					continue
				}
				ok(t, "Trim", optional(mpool.Trim(p)))
				b := p.filled(size, size)
				for _, stale := range old {
					p.wantRefused("a buffer whose memory has another size now", stale, mpool.ErrStale)
				}
				p.intact("the memory's new buffer", b, size)
				p.free(b)
				old = append(old, b)
			}
		}
	}},

	{"AnotherPoolsBufferIsInvalid", func(_ *testing.T, p *pool) {
		other := p.otherPool()
		for _, size := range []int{64, 100_000} {
			// The pools have the same history, so both buffers may well have the
			// same index and generation.
			ours, theirs := p.filled(size, 1), other.filled(size, 2)
			p.wantRefused("another pool's buffer", theirs, mpool.ErrInvalid)
			p.intact("this pool's buffer", ours, 1)
			p.intact("the other pool's buffer", theirs, 2)
			p.free(ours)
			other.free(theirs)
		}
	}},
}
