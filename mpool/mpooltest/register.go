package mpooltest

import (
	"errors"
	"reflect"
	"testing"

	"github.com/mcapool/mcapool/mpool"
)

var registerChecks = []check{
	{"ReportsTheRangeAskedFor", func(t *testing.T, p *pool) {
		b := p.alloc(20_000, 0)
		for _, mem := range [][]byte{make([]byte, 20_000), b.Bytes()} {
			p.fill(mem, 1)
			for _, part := range [][]byte{mem, mem[:1], mem[4095:4097], mem[13:10_000]} {
				r := p.register(part)
				ok(t, "Deregister", p.Deregister(r))
				want(t, "a second Deregister", p.Deregister(r), mpool.ErrStale)
			}
			ok(t, "memory that was registered", p.checkFill(mem, 1))
		}
		p.free(b)
	}},

	{"OverlappingRangesEndIndependently", func(t *testing.T, p *pool) {
		mem := make([]byte, 40_000)
		old := p.register(mem)
		rest := []mpool.Registration{p.register(mem), p.register(mem[100:30_000]), p.register(mem[20_000:])}
		ok(t, "Deregister", p.Deregister(old))
		rest = append(rest, p.register(mem))
		want(t, "a second Deregister, with the range registered again", p.Deregister(old), mpool.ErrStale)
		for _, r := range rest {
			ok(t, "Deregister of an overlapping range", p.Deregister(r))
		}
	}},

	{"IsCountedInPinnedBytes", func(t *testing.T, p *pool) {
		const size = 100_000
		before := p.stats().PinnedBytes
		r := p.register(make([]byte, size))
		if during := p.stats().PinnedBytes; during < before+size {
			t.Errorf("Register of %d bytes took PinnedBytes only from %d to %d", size, before, during)
		}
		ok(t, "Deregister", p.Deregister(r))
		// The pool cannot know how long Go memory lives, so it may not keep the pin.
		if after := p.stats().PinnedBytes; after != before {
			t.Errorf("PinnedBytes is %d after Deregister, and was %d before Register", after, before)
		}
	}},

	{"RemoteAccessNeedsKeys", func(t *testing.T, p *pool) {
		mem := make([]byte, 5000)
		local := p.register(mem)
		keyless := local.LKey() == 0 && local.RKey() == 0 && local.Native() == nil
		ok(t, "Deregister", p.Deregister(local))
		for _, access := range []mpool.Access{mpool.RemoteRead, mpool.RemoteWrite, mpool.RemoteAtomic | mpool.LocalWrite} {
			r, err := p.Register(mem, access)
			if keyless || err != nil {
				want(t, "Register for "+access.String(), err, errors.ErrUnsupported)
				continue
			}
			wantRange(t, r, mem)
			ok(t, "Deregister", p.Deregister(r))
		}
	}},

	{"MisuseChangesNothing", func(t *testing.T, p *pool) {
		other := p.otherPool()
		mem := make([]byte, 5000)
		ours, theirs := p.register(mem), other.register(mem)
		want(t, "Register of no bytes", errOf(p.Register(nil, mpool.LocalWrite)), mpool.ErrInvalid)
		want(t, "Register with an unknown right", errOf(p.Register(mem, 1<<20)), mpool.ErrInvalid)
		want(t, "Deregister of the zero Registration", p.Deregister(mpool.Registration{}), mpool.ErrInvalid)
		want(t, "Deregister of another pool's registration", p.Deregister(theirs), mpool.ErrInvalid)
		ok(t, "Deregister after refused calls", errors.Join(p.Deregister(ours), other.Deregister(theirs)))
	}},

	{"ABuffersOwnRegistrationIsThePools", func(t *testing.T, p *pool) {
		b := p.alloc(100, 0)
		if _, pinned := b.Registration(); !pinned {
			t.Skip("the pool does not pin what it allocates")
		}
		for _, size := range assortedSizes {
			b = p.realloc(b, size, 0)
			r, pinned := b.Registration()
			if !pinned {
				t.Fatalf("Realloc to %d bytes returned a buffer that is not pinned", size)
			}
			wantRange(t, r, b.Bytes())
			want(t, "Deregister of a buffer's own registration", p.Deregister(r), mpool.ErrInvalid)
			ok(t, "Trim", optional(mpool.Trim(p)))
			if s, err := mpool.StatsOf(p); err == nil && s.PinnedBytes < int64(size) {
				t.Fatalf("PinnedBytes is %d while a pinned buffer of %d bytes is held", s.PinnedBytes, size)
			}
			if again, _ := b.Registration(); again != r {
				t.Fatal("a held buffer's registration changed")
			}
		}
		p.free(b)
	}},

	{"AFreedBlockWaitsForItsRegistration", func(t *testing.T, p *pool) {
		for _, through := range []*pool{p, p.otherPool()} {
			for _, size := range []int{100, 300 * kib} {
				b := p.alloc(size, 0)
				r := through.register(b.Bytes()[size/2:])
				own, pinned := b.Registration()
				p.free(b)
				want(t, "a second Free", p.Free(b), mpool.ErrStale)
				p.wantLive(0, 0)
				next := p.alloc(size, 0)
				// The key to a whole region was not made for this block.
				regions := through == p && pinned && own.LKey() == r.LKey() && own.Native() == r.Native()
				if !regions && next.Addr() < r.Addr()+uintptr(r.Len()) && r.Addr() < next.Addr()+uintptr(size) {
					t.Fatalf("the block of %d bytes was granted again while it was registered", size)
				}
				p.free(next)
				ok(t, "Deregister after Free", through.Deregister(r))
				p.wantAllRoom()
			}
		}
	}},
}

func (p *pool) register(mem []byte) mpool.Registration {
	p.t.Helper()
	r, err := p.Register(mem, mpool.LocalWrite)
	need(p.t, "Register", err)
	wantRange(p.t, r, mem)
	return r
}

func wantRange(t *testing.T, r mpool.Registration, mem []byte) {
	t.Helper()
	if addr := reflect.ValueOf(mem).Pointer(); r.Addr() != addr || r.Len() != len(mem) {
		t.Fatalf("the registration has %d bytes at %#x, want %d at %#x", r.Len(), r.Addr(), len(mem), addr)
	}
}
