package mpooltest

import (
	"fmt"
	"testing"

	"github.com/mcapool/mcapool/mpool"
)

var reallocChecks = []check{
	{"KeepsContentsAndAlignment", func(t *testing.T, p *pool) {
		for _, align := range []int{0, 256, 4 * kib, 256 * kib} {
			b := p.alloc(1, align)
			p.fill(b.Bytes(), 1)
			for _, size := range []int{63, 65, 1000, 5000, 70_000, 400_000, 200_000, 4 * kib, 100, 1} {
				old := len(b.Bytes())
				neighbour := p.filled(old, 0)
				b = p.realloc(b, size, align)
				ok(t, fmt.Sprintf("Realloc from %d to %d bytes", old, size), p.checkFill(b.Bytes()[:min(old, size)], old))
				p.fill(b.Bytes(), size)
				p.intact("a neighbour of the resized buffer", neighbour, 0)
				p.wantLive(2, old+size)
				p.free(neighbour)
			}
			p.free(b)
		}
		p.free(p.realloc(p.alloc(100, maxAlign), 300_000, maxAlign))
		p.wantAllRoom()
	}},

	{"MakesTheOldBufferStale", func(_ *testing.T, p *pool) {
		for _, size := range []int{1000, 999, 1001, 1, 100_000} {
			old := p.alloc(1000, 0)
			b := p.realloc(old, size, 0)
			p.wantRefused("a buffer that was resized", old, mpool.ErrStale)
			p.free(b)
		}
	}},

	{"StaysInPlaceWhenItCan", func(t *testing.T, p *pool) {
		for _, size := range []int{1000, 300_000} {
			b := p.alloc(size, 0)
			addr := b.Addr()
			for _, next := range []int{size, size - 1, size} {
				if b = p.realloc(b, next, 0); b.Addr() == addr {
					continue
				}
				if _, pinned := b.Registration(); pinned {
					t.Skip("a pool that pins exactly each buffer may have to move it")
				}
				t.Fatalf("Realloc to %d bytes moved a block that has room for %d", next, size)
			}
			p.free(b)
		}
	}},

	{"ShrinkingGivesTheRoomBack", func(t *testing.T, p *pool) {
		size := p.capacity() / 16
		unshrunk := p.exhaust(size)
		p.free(unshrunk...)
		small := p.exhaust(size / 64)
		p.free(small...)
		if len(small) < 8*len(unshrunk) {
			t.Skip("a small buffer takes nearly as much room as a large one")
		}
		var held []mpool.Buffer
		for i := range 2 * len(unshrunk) {
			held = append(held, p.realloc(p.filled(size, i), size/64, 0))
		}
		for i, b := range held {
			p.intact("a buffer that was shrunk", b, i)
		}
		p.free(held...)
	}},

	{"ShrinkingByStepsGivesTheRoomBack", func(t *testing.T, p *pool) {
		capacity := p.capacity()
		small := p.exhaust(capacity / 16)
		if p.free(small...); len(small) < 8 {
			t.Skip("a small buffer takes nearly as much room as a large one")
		}
		b := p.filled(capacity/2, 1)
		for len(b.Bytes()) > capacity/64 {
			b = p.realloc(b, len(b.Bytes())/8*7, 0)
		}
		rest := p.exhaust(capacity / 16)
		if len(rest) < len(small)*3/4 {
			t.Errorf("%d buffers fit beside one that shrank to %d bytes, and %d in the empty pool", len(rest), len(b.Bytes()), len(small))
		}
		p.intact("a buffer that was shrunk", b, 1)
		p.free(append(rest, b)...)
	}},

	{"ShrinkingWorksInAFullPool", func(_ *testing.T, p *pool) {
		capacity := p.capacity()
		for _, size := range []int{capacity - 1, capacity / 4 * 3, capacity / 4, 1} {
			b := p.realloc(p.filled(capacity, size), size, 0)
			p.intact("a buffer that was shrunk in a full pool", b, size)
			p.free(b)
		}
		p.wantAllRoom()
	}},

	{"OfTheZeroBufferAllocates", func(t *testing.T, p *pool) {
		p.realloc(mpool.Buffer{}, 0, 0)
		b := p.realloc(mpool.Buffer{}, 100, 0)
		ok(t, "the new buffer", p.checkWritable(b, 1))
		p.wantLive(1, 100)
		p.free(b)
	}},

	{"ToSizeZeroFrees", func(_ *testing.T, p *pool) {
		b := p.alloc(100, 0)
		p.realloc(b, 0, 0)
		p.wantRefused("a buffer that was resized to 0", b, mpool.ErrStale)
		p.wantAllRoom()
	}},

	{"FailureLeavesTheBuffer", func(t *testing.T, p *pool) {
		b := p.filled(1000, 1)
		for _, from := range []mpool.Buffer{b, {}} {
			for _, size := range negativeSizes {
				want(t, fmt.Sprintf("Realloc to %d bytes", size), errOf(p.Realloc(from, size)), mpool.ErrInvalid)
			}
			for _, size := range overflowingSizes {
				want(t, fmt.Sprintf("Realloc to %d bytes", size), errOf(p.Realloc(from, size)), mpool.ErrTooLarge)
			}
		}
		if capacity := p.limit(); capacity > 0 {
			want(t, "Realloc past the capacity", errOf(p.Realloc(b, capacity+1)), mpool.ErrTooLarge)
			rest := p.exhaust(capacity / 16)
			want(t, "Realloc in a full pool", errOf(p.Realloc(b, capacity/2)), mpool.ErrNoMemory)
			p.free(rest...)
		}
		p.wantLive(1, 1000)
		p.intact("a buffer that Realloc refused", b, 1)
		p.free(b)
	}},
}
