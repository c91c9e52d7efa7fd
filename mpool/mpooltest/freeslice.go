package mpooltest

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/mcapool/mcapool/mpool"
)

var freeSliceChecks = []check{
	{"FreesTheBufferThatStartsThere", func(_ *testing.T, p *pool) {
		p.freeSlice(nil)
		p.freeSlice([]byte{})
		for _, size := range assortedSizes {
			for _, cut := range [][2]int{{size, size}, {0, size}, {1, 1}} {
				b, neighbour := p.alloc(size, 0), p.filled(size, 1)
				p.freeSlice(b.Bytes()[:0:0])
				p.wantLive(2, 2*size)
				p.freeSlice(b.Bytes()[:cut[0]:cut[1]])
				p.wantLive(1, size)
				p.wantRefused("a buffer that was freed by its slice", b, mpool.ErrStale)
				p.intact("its neighbour", neighbour, 1)
				p.free(neighbour)
			}
			p.freeSlice(p.alloc(size, 4*kib).Bytes())
			p.freeSlice(p.realloc(p.alloc(size, 0), size+1, 0).Bytes())
		}
		p.wantAllRoom()
	}},

	{"HasTheErrorsOfLookup", func(t *testing.T, p *pool) {
		p.freeSlice(nil)
		want(t, "FreeSlice of Go memory", mpool.FreeSlice(p, make([]byte, 64)), mpool.ErrInvalid)
		other := p.otherPool()
		for _, size := range []int{1000, 300_000} {
			b, theirs := p.alloc(size, 0), other.alloc(size, 0)
			want(t, "FreeSlice of another pool's memory", mpool.FreeSlice(p, theirs.Bytes()), mpool.ErrInvalid)
			other.free(theirs)
			mem := b.Bytes()
			for _, offset := range []int{1, 64, min(64*kib, size-1)} {
				want(t, "FreeSlice of the middle of a buffer", mpool.FreeSlice(p, mem[offset:]), mpool.ErrInvalid)
			}
			p.free(b)
			want(t, "FreeSlice of freed memory", mpool.FreeSlice(p, mem), mpool.ErrStale, mpool.ErrInvalid)
		}
		p.wantAllRoom()
	}},

	{"OneOfRacingCallsWins", func(t *testing.T, p *pool) {
		p.freeSlice(nil)
		for i := range rounds(300) {
			b := p.alloc(assortedSizes[i%len(assortedSizes)], 0)
			var winners atomic.Int32
			together(t, 4, func(worker int) error {
				var err error
				if worker == i%8 {
					err = p.Free(b)
				} else {
					err = mpool.FreeSlice(p, b.Bytes())
				}
				if err == nil {
					winners.Add(1)
				} else if !errors.Is(err, mpool.ErrStale) && !errors.Is(err, mpool.ErrInvalid) {
					return fmt.Errorf("the loser, which wants ErrStale or ErrInvalid: %w", err)
				}
				return nil
			})
			if n := winners.Load(); n != 1 {
				t.Fatalf("%d racing calls of FreeSlice and Free on one buffer succeeded, want 1", n)
			}
		}
		p.wantAllRoom()
	}},

	{"RefusesATransferredBuffer", func(t *testing.T, p *pool) {
		peer := p.attach()
		b := p.alloc(100, 0)
		h := p.transfer(b)
		want(t, "FreeSlice of a block in transit", mpool.FreeSlice(p, b.Bytes()), mpool.ErrStale)
		received, err := mpool.Import(peer, h)
		ok(t, "Import", err)
		want(t, "FreeSlice of a block that another peer holds", mpool.FreeSlice(p, b.Bytes()), mpool.ErrStale)
		peer.freeSlice(received.Bytes())
		p.wantAllRoom()
	}},

	{"EachRacingCallEndsOneOfSeveralHolds", func(t *testing.T, p *pool) {
		const holds = 4
		p.attach()
		for range rounds(300) {
			b := p.alloc(100, 0)
			h := p.share(b)
			for range holds - 1 {
				ok(t, "Import", errOf(mpool.Import(p, h)))
			}
			together(t, holds, func(int) error { return mpool.FreeSlice(p, b.Bytes()) })
			want(t, "FreeSlice after the last hold", mpool.FreeSlice(p, b.Bytes()), mpool.ErrStale)
		}
		p.wantAllRoom()
	}},
}

func (p *pool) freeSlice(mem []byte) {
	p.t.Helper()
	need(p.t, "FreeSlice", mpool.FreeSlice(p, mem))
}
