package mpooltest

import (
	"cmp"
	"fmt"
	"math"
	"testing"

	"github.com/mcapool/mcapool/mpool"
)

var (
	negativeSizes = []int{-1, -64, math.MinInt}
	badAlignments = []int{-1, -64, 3, 48, 65, 3 * mib / 2, 2 * maxAlign, math.MaxInt, math.MinInt}

	// Rounding these up to a block, a page or an alignment overflows.
	overflowingSizes = []int{math.MaxInt, math.MaxInt - 62, math.MaxInt - 4*kib + 2, math.MaxInt - mib}

	// assortedSizes has small, middling and large blocks, and all fit at once.
	assortedSizes = []int{1, 64, 1000, 4 * kib, 40_000, 300_000}
)

var allocChecks = []check{
	{"EverySizeIsExactAndWritable", func(t *testing.T, p *pool) {
		largest := cmp.Or(p.limit(), poolSize)
		try := func(size int) {
			b := p.alloc(size, 0)
			ok(t, fmt.Sprintf("a buffer of %d bytes", size), p.checkWritable(b, size))
			p.free(b)
		}
		step := 1
		if testing.Short() {
			step = 4
		}
		for size := 2; size < largest; size += max(size*step/5, 1) {
			try(size)
		}
		for size := 2; size < largest; size *= 2 {
			try(size - 1)
			try(size)
			try(size + 1)
		}
		try(largest - 1)
		try(largest)
	}},

	{"EveryAlignmentIsKept", func(t *testing.T, p *pool) {
		// Without a neighbour, a block could be aligned just by coming first.
		neighbour := p.filled(1, 0)
		for align := 1; align <= maxAlign; align *= 2 {
			for _, size := range []int{1, 200, 5000, 70_000} {
				held := []mpool.Buffer{p.alloc(size, align)}
				if align <= 256*kib {
					held = append(held, p.alloc(size, align), p.alloc(size, align))
				}
				for _, b := range held {
					ok(t, fmt.Sprintf("a buffer aligned to %d", align), p.checkWritable(b, size))
				}
				ok(t, "aligned buffers", checkDisjoint(held))
				p.free(held...)
			}
			if align == maxAlign/4 {
				// It may sit on one of the few addresses that suit the rest.
				p.free(neighbour)
			}
		}
	}},

	{"BuffersDoNotOverlap", func(t *testing.T, p *pool) {
		var held []mpool.Buffer
		for i := range 2 * len(assortedSizes) {
			held = append(held, p.filled(assortedSizes[i/2], i))
		}
		ok(t, "held buffers", checkDisjoint(held))
		for i, b := range held {
			p.intact("a buffer after its neighbours were written", b, i)
		}
		p.free(held...)
	}},

	{"SizeZeroIsTheZeroBuffer", func(_ *testing.T, p *pool) {
		for _, align := range []int{0, 1, 4 * kib, maxAlign} {
			p.alloc(0, align)
		}
		p.wantLive(0, 0)
		p.free(mpool.Buffer{}, mpool.Buffer{})
		p.wantLive(0, 0)
	}},

	{"BadArgumentsChangeNothing", func(t *testing.T, p *pool) {
		b := p.filled(100, 1)
		refuse := func(size, align int, kind error) {
			got, err := p.Alloc(size, align)
			call := fmt.Sprintf("Alloc(%d, %d)", size, align)
			want(t, call, err, kind)
			ok(t, "the result of a failed "+call, checkShape(got, 0, 0))
		}
		for _, size := range negativeSizes {
			refuse(size, 0, mpool.ErrInvalid)
		}
		for _, align := range badAlignments {
			refuse(100, align, mpool.ErrInvalid)
		}
		for _, size := range overflowingSizes {
			refuse(size, 0, mpool.ErrTooLarge)
			refuse(size, maxAlign, mpool.ErrTooLarge)
		}
		p.wantLive(1, 100)
		p.intact("a buffer after refused calls", b, 1)
		p.free(b)
		p.wantAllRoom()
	}},
}
