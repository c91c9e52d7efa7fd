package mpooltest

import (
	"bytes"
	"context"
	"errors"
	"os"
	"testing"

	"github.com/mcapool/mcapool/mpool"
)

var abilityChecks = []check{
	{"StatsFollowAllocAndFree", func(t *testing.T, p *pool) {
		if s := p.stats(); s.Peers != 1 || s.Refusals != 0 || s.Recoveries != 0 {
			t.Errorf("a new pool has Stats %+v, want one peer, no refusals and no recoveries", s)
		}
		var held []mpool.Buffer
		total := 0
		for _, size := range assortedSizes {
			p.wantLive(len(held), total)
			held = append(held, p.filled(size, 0))
			total += size
		}
		s := p.stats()
		if s.CommittedBytes < s.LiveBytes || s.CapacityBytes != 0 && s.CommittedBytes > s.CapacityBytes {
			t.Errorf("CommittedBytes is not between LiveBytes and CapacityBytes: %+v", s)
		}
		for i, b := range held {
			p.wantLive(len(held)-i, total)
			p.free(b)
			total -= assortedSizes[i]
		}
		p.wantLive(0, 0)
	}},

	{"TrimReleasesFreePages", func(t *testing.T, p *pool) {
		const size = poolSize / 2
		b := p.filled(size, 1)
		if _, pinned := b.Registration(); pinned && p.shared() {
			t.Skip("a shared pool releases nothing while it is pinned")
		}
		before := p.stats().CommittedBytes
		p.free(b)
		need(t, "Trim", mpool.Trim(p))
		if after := p.stats().CommittedBytes; after > before-size {
			t.Errorf("Free of %d bytes and Trim took CommittedBytes only from %d to %d", size, before, after)
		}
		b = p.alloc(size, 0)
		ok(t, "a buffer allocated after Trim", p.checkWritable(b, 2))
		p.free(b)
	}},

	{"TrimSparesHeldBuffers", func(t *testing.T, p *pool) {
		var kept, dropped []mpool.Buffer
		for i, size := range assortedSizes {
			dropped = append(dropped, p.filled(size, 100))
			kept = append(kept, p.filled(size, i))
		}
		p.free(dropped...)
		for _, peer := range p.peers() {
			need(t, "Trim", mpool.Trim(peer))
		}
		for i, b := range kept {
			p.intact("a held buffer after Trim", b, i)
		}
		p.free(kept...)
		p.wantAllRoom()
	}},

	{"LookupFindsAHeldBuffer", func(_ *testing.T, p *pool) {
		p.wantLookup(nil, mpool.Buffer{})
		p.wantLookup([]byte{}, mpool.Buffer{})
		for _, size := range assortedSizes {
			held := []mpool.Buffer{p.alloc(size, 0), p.alloc(size, 4*kib), p.realloc(p.alloc(size, 0), size+1, 0)}
			for _, b := range held {
				mem := b.Bytes()
				for _, slice := range [][]byte{mem, mem[:0], mem[:1:1]} {
					p.wantLookup(slice, b)
				}
			}
			p.free(held...)
		}
	}},

	{"LookupRefusesOtherMemory", func(t *testing.T, p *pool) {
		p.wantLookup(nil, mpool.Buffer{})
		want(t, "Lookup of Go memory", errOf(mpool.Lookup(p, make([]byte, 64))), mpool.ErrInvalid)
		other := p.otherPool()
		for _, size := range []int{1000, 300_000} {
			b, theirs := p.alloc(size, 0), other.alloc(size, 0)
			want(t, "Lookup of another pool's memory", errOf(mpool.Lookup(p, theirs.Bytes())), mpool.ErrInvalid)
			other.free(theirs)
			mem := b.Bytes()
			for _, offset := range []int{1, 64, min(64*kib, size-1)} {
				want(t, "Lookup of the middle of a buffer", errOf(mpool.Lookup(p, mem[offset:])), mpool.ErrInvalid)
			}
			p.free(b)
			// A pool that has unmapped the memory no longer knows that it was its own.
			want(t, "Lookup of freed memory", errOf(mpool.Lookup(p, mem)), mpool.ErrStale, mpool.ErrInvalid)
		}
	}},

	{"AllocContextDoesNotWaitInVain", func(t *testing.T, p *pool) {
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		defer cancel()
		for _, size := range []int{0, 100, 300_000} {
			b, err := mpool.AllocContext(ctx, p, size, 4*kib)
			need(t, "AllocContext", err)
			ok(t, "AllocContext", checkShape(b, size, 4*kib))
			p.free(b)
		}
		want(t, "AllocContext of a negative size", errOf(mpool.AllocContext(ctx, p, -1, 0)), mpool.ErrInvalid)
		want(t, "AllocContext with a bad alignment", errOf(mpool.AllocContext(ctx, p, 1, 3)), mpool.ErrInvalid)
		want(t, "AllocContext of an overflowing size", errOf(mpool.AllocContext(ctx, p, overflowingSizes[0], 0)), mpool.ErrTooLarge)
		if capacity := p.limit(); capacity > 0 {
			want(t, "AllocContext past the capacity", errOf(mpool.AllocContext(ctx, p, capacity+1, 0)), mpool.ErrTooLarge)
		}
		ok(t, "the context of calls that had nothing to wait for", ctx.Err())
	}},

	{"CopyGoesInAcrossAndOut", func(t *testing.T, p *pool) {
		need(t, "Copy of nothing", mpool.Copy(p, nil, nil))
		for i, size := range assortedSizes {
			in, out := make([]byte, size), make([]byte, size+1)
			p.fill(in, i)
			first, second := p.alloc(size, 0), p.alloc(size+1, 0)
			ok(t, "Copy into a buffer", mpool.Copy(p, first.Bytes(), in))
			ok(t, "Copy to a longer buffer", mpool.Copy(p, second.Bytes(), first.Bytes()))
			ok(t, "the longer buffer", p.checkFill(second.Bytes()[:size], i))
			ok(t, "Copy to a shorter slice", mpool.Copy(p, out[:size], second.Bytes()))
			if !bytes.Equal(out, append(in, 0)) {
				t.Fatalf("%d bytes came out of the pool other than they went in", size)
			}
			p.free(first, second)
		}
	}},

	{"LocateNamesTheBytesInAFile", func(t *testing.T, p *pool) {
		var held []mpool.Buffer
		for i, size := range assortedSizes {
			b := p.filled(size, i)
			held = append(held, b)
			at, err := mpool.Locate(p, b)
			need(t, "Locate", err)
			if at.Size != size {
				t.Fatalf("Locate of %d bytes returned %+v", size, at)
			}
			f, err := os.Open(at.Path)
			ok(t, "the file that Locate names", err)
			mem := make([]byte, size)
			_, err = f.ReadAt(mem, at.Offset)
			ok(t, "the bytes that Locate names", errors.Join(err, f.Close(), p.checkFill(mem, i)))
		}
		p.free(held...)
	}},
}

func (p *pool) wantLookup(mem []byte, b mpool.Buffer) {
	p.t.Helper()
	got, err := mpool.Lookup(p, mem)
	need(p.t, "Lookup", err)
	if got != b {
		p.t.Fatalf("Lookup returned %v, want %v", got, b)
	}
}
