package mpooltest

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"testing"

	"github.com/mcapool/mcapool/mpool"
)

var zeroedChecks = []check{
	{"HasTheShapeAndErrorsOfAlloc", func(t *testing.T, p *pool) {
		for _, align := range []int{0, 256, 4 * kib, 256 * kib} {
			p.free(p.zeroed(0, align), p.zeroed(1, align), p.zeroed(70_000, align))
		}
		want(t, "AllocZeroed of a negative size", errOf(mpool.AllocZeroed(p, -1, 0)), mpool.ErrInvalid)
		want(t, "AllocZeroed with a bad alignment", errOf(mpool.AllocZeroed(p, 1, 3)), mpool.ErrInvalid)
		want(t, "AllocZeroed of an overflowing size", errOf(mpool.AllocZeroed(p, overflowingSizes[0], 0)), mpool.ErrTooLarge)
		if capacity := p.limit(); capacity > 0 {
			b := p.zeroed(capacity, 0)
			want(t, "AllocZeroed in a full pool", errOf(mpool.AllocZeroed(p, 1, 0)), mpool.ErrNoMemory)
			if n := p.stats().Refusals; n != 1 {
				t.Errorf("Stats has %d refusals after one ErrNoMemory", n)
			}
			p.free(b)
		}
	}},

	{"ClearsWhatWasWrittenBefore", func(_ *testing.T, p *pool) {
		peers := p.peers()
		for i, size := range assortedSizes {
			p.free(p.filled(size, i))
			for _, peer := range peers {
				peer.free(peer.zeroed(size, 0), peer.zeroed(size, 0))
			}
		}
	}},

	{"ClearsMemoryThatHadAnotherSize", func(_ *testing.T, p *pool) { p.zeroAcrossSizes(func() {}) }},

	{"ClearsWhatTrimLeft", func(t *testing.T, p *pool) {
		// The page of a held buffer stays, with whatever lies beside it.
		kept := p.filled(100, 1)
		p.zeroAcrossSizes(func() { need(t, "Trim", mpool.Trim(p)) })
		p.intact("a held buffer", kept, 1)
		p.free(kept)
	}},

	{"ClearsWhatADepartedPeerHeld", func(t *testing.T, p *pool) {
		peer := p.attach()
		for i, size := range assortedSizes {
			peer.filled(size, i)
		}
		want(t, "Finalize with buffers held", peer.Finalize(), mpool.ErrLeak)
		for _, size := range assortedSizes {
			p.free(p.zeroed(size, 0))
		}
		p.free(p.zeroed(p.capacity(), 0))
	}},

	{"ClearsWhatReallocTookAndLeft", func(t *testing.T, p *pool) {
		random := rand.New(rand.NewPCG(1, 2))
		size := func() int { return 1 + random.IntN(1<<random.IntN(19)) }
		peers := p.peers()
		var held [4]mpool.Buffer
		for range rounds(500) {
			i := random.IntN(len(held))
			switch peer := peers[i%len(peers)]; random.IntN(8) {
			case 0:
				ok(t, "Trim", optional(mpool.Trim(peer)))
			case 1, 2, 3:
				held[i] = peer.realloc(held[i], size(), 0)
				p.fill(held[i].Bytes(), i)
			default:
				peer.free(held[i])
				held[i] = peer.zeroed(size(), 0)
			}
		}
		for i, b := range held {
			peers[i%len(peers)].free(b)
		}
	}},
}

// zeroed checks a new buffer from AllocZeroed, and fills it for the next user to find.
func (p *pool) zeroed(size, align int) mpool.Buffer {
	p.t.Helper()
	b, err := mpool.AllocZeroed(p, size, align)
	if err := cmp.Or(err, checkShape(b, size, align)); err != nil {
		p.t.Fatalf("AllocZeroed(%d, %d): %v", size, align, err)
	}
	if n := size - bytes.Count(p.read(b.Bytes()), []byte{0}); n > 0 {
		p.t.Fatalf("AllocZeroed(%d, %d): %d bytes are not zero", size, align, n)
	}
	p.fill(b.Bytes(), size)
	return b
}

// zeroAcrossSizes has the peers take turns to use the same memory in one size after another.
func (p *pool) zeroAcrossSizes(between func()) {
	p.t.Helper()
	peers := p.peers()
	for i, size := range []int{mib, 100, 300_000, 5000, 70_000, 64, mib + 1} {
		peer := peers[i%len(peers)]
		var held []mpool.Buffer
		for range min(max(mib/size, 1), 12) {
			held = append(held, peer.zeroed(size, 0))
		}
		peer.free(held...)
		between()
	}
}
