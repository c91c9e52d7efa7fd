package mpooltest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/mcapool/mcapool/mpool"
)

var shareChecks = []check{
	{"PeersSeeTheSameMemory", func(t *testing.T, p *pool) {
		peer := p.attach()
		for _, size := range assortedSizes {
			b := p.filled(size, 1)
			view := peer.receive(p.share(b), size)
			p.intact("an imported buffer", view, 1)
			p.fill(view.Bytes(), 2)
			p.intact("a buffer that a peer wrote", b, 2)
			p.wantLive(1, size)
			peer.wantLive(1, size)
			peer.free(view)
			p.free(b)
		}
		b := p.alloc(100, maxAlign)
		view := peer.receive(p.share(b), 100)
		ok(t, "an aligned buffer in a peer", checkShape(view, 100, maxAlign))
		p.free(b)
		peer.free(view)
		p.wantAllRoom()
	}},

	{"EachImportIsAHoldOfItsOwn", func(_ *testing.T, p *pool) {
		peer := p.attach()
		holders := []*pool{p, p, peer, peer}
		for last := range holders {
			holds := []mpool.Buffer{p.filled(1000, 1)}
			h := p.share(holds[0])
			for _, holder := range holders[1:] {
				holds = append(holds, holder.receive(h, 1000))
			}
			for i, holder := range holders {
				if i != last {
					holder.free(holds[i])
					holder.wantRefused("a hold that was given up", holds[i], mpool.ErrStale)
				}
			}
			p.free(p.filled(1000, 2))
			p.wantLive(1, 1000)
			p.intact("a block with one hold left", holds[last], 1)
			peer.free(peer.receive(h, 1000))
			holders[last].free(holds[last])
			peer.wantGone("a block whose last hold was freed", h)
		}
		p.wantAllRoom()
	}},

	{"ReallocAndTransferNeedTheOnlyHold", func(t *testing.T, p *pool) {
		for _, importer := range []*pool{p.attach(), p} {
			b := p.filled(1000, 1)
			h := p.share(b)
			view := importer.receive(h, 1000)
			for holder, hold := range map[*pool]mpool.Buffer{importer: view, p: b} {
				want(t, "Realloc of one hold of two", errOf(holder.Realloc(hold, 999)), mpool.ErrInvalid)
				want(t, "Transfer of one hold of two", errOf(mpool.Transfer(holder, hold)), mpool.ErrInvalid)
			}
			p.free(b, p.receive(h, 1000))
			view = importer.realloc(view, 999, 0)
			b = p.receive(importer.transfer(view), 999)
			p.intact("a block that its last holder resized and transferred", b, 1)
			p.free(b)
		}
	}},

	{"ATransferIsImportedOnce", func(_ *testing.T, p *pool) {
		peer := p.attach()
		for _, receiver := range []*pool{peer, p} {
			for _, size := range assortedSizes {
				b := p.filled(size, 1)
				h := p.transfer(b)
				p.wantRefused("a transferred buffer", b, mpool.ErrStale)
				p.wantLive(1, size)
				got := receiver.receive(h, size)
				p.wantGone("a transfer that was imported", h)
				peer.wantGone("a transfer that was imported", h)
				p.intact("a transferred block", got, 1)
				receiver.free(got)
			}
		}
		p.wantAllRoom()
	}},

	{"BlocksOutliveTheirSender", func(t *testing.T, p *pool) {
		sender := p.attach()
		wantPeers := func(n int64) {
			if s, err := mpool.StatsOf(p); err == nil && s.Peers != n {
				t.Errorf("Stats has %d peers, want %d", s.Peers, n)
			}
		}
		wantPeers(2)
		h := sender.transfer(sender.filled(1000, 1))
		b := sender.filled(1000, 2)
		view := p.receive(sender.share(b), 1000)
		sender.free(b)
		ok(t, "Finalize of a peer that holds nothing", sender.Finalize())
		wantPeers(1)

		p.free(p.filled(1000, 3))
		got := p.receive(h, 1000)
		p.intact("a transferred block whose sender left", got, 1)
		p.intact("an imported block whose producer left", view, 2)
		p.free(got, view)
		p.wantAllRoom()
	}},

	{"StatsCountBlocksInTransit", func(t *testing.T, p *pool) {
		peer := p.attach()
		wantTransit := func(buffers, bytes int64) {
			t.Helper()
			for _, s := range []mpool.Stats{p.stats(), peer.stats()} {
				if s.TransitBuffers != buffers || s.TransitBytes != bytes {
					t.Fatalf("Stats has %d buffers of %d bytes in transit, want %d of %d", s.TransitBuffers, s.TransitBytes, buffers, bytes)
				}
			}
		}
		held, shared := p.alloc(10, 0), p.alloc(20, 0)
		p.share(shared)
		wantTransit(0, 0)
		small, large := p.transfer(p.alloc(1000, 0)), peer.transfer(peer.alloc(300_000, 0))
		wantTransit(2, 301_000)
		got := peer.receive(small, 1000)
		wantTransit(1, 300_000)
		peer.free(got)
		p.free(held, shared, p.receive(large, 300_000))
		wantTransit(0, 0)
	}},

	{"HandlesGoStaleWithTheirBlock", func(t *testing.T, p *pool) {
		peer := p.attach()
		// Both pools are new, so the handles may differ in nothing but the segment.
		other := p.otherPool()
		ours, theirs := p.alloc(64, 0), other.alloc(64, 0)
		p.share(ours)
		p.wantGone("another segment's handle", other.share(theirs))
		p.free(ours)
		other.free(theirs)
		ok(t, "Finalize", other.Finalize())

		for _, size := range assortedSizes {
			b := p.alloc(size, 0)
			freed := p.share(b)
			p.free(b)
			peer.wantGone("a freed block", freed)

			b = p.alloc(size, 0)
			resized := p.share(b)
			peer.wantGone("a block that was reused", freed)

			b = p.realloc(b, size, 0)
			transferred := p.share(b)
			peer.wantGone("a block that was resized", resized)

			h := p.transfer(b)
			peer.wantGone("a block in transit, by an earlier handle", transferred)
			b = peer.receive(h, size)
			peer.share(b)
			p.wantGone("a transferred block, by an earlier handle", transferred)
			p.wantGone("a transfer whose block is now shared", h)
			peer.free(b)
		}
	}},

	// This check flips each bit of a handle and recomputes the checksum, so that the
	// pool sees the damage and not just the parser.
	{"GarbledHandlesAreRefused", func(t *testing.T, p *pool) {
		peer := p.attach()
		for _, send := range []func(mpool.Buffer) mpool.Handle{p.share, p.transfer} {
			b := p.filled(1000, 1)
			h := send(b)
			want(t, "Import of the zero Handle", errOf(mpool.Import(peer, mpool.Handle{})), mpool.ErrInvalid, mpool.ErrStale)
			good, err := h.MarshalBinary()
			ok(t, "MarshalBinary", err)
			body := good[:len(good)-crc32.Size]
			for bit := range 8 * len(body) {
				data := slices.Clone(body)
				data[bit/8] ^= 1 << (bit % 8)
				var garbled mpool.Handle
				err := garbled.UnmarshalBinary(binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data)))
				if err == nil {
					err = catchFault(func() error { return errOf(mpool.Import(peer, garbled)) })
				}
				want(t, fmt.Sprintf("Import of a handle with bit %d flipped", bit), err, mpool.ErrInvalid, mpool.ErrStale)
			}
			got := peer.receive(h, 1000)
			p.intact("a block after garbled imports", got, 1)
			peer.free(got)
			if err := p.Free(b); !errors.Is(err, mpool.ErrStale) {
				ok(t, "Free", err)
			}
			p.wantLive(0, 0)
		}
	}},

	{"APeersBufferIsInvalid", func(_ *testing.T, p *pool) {
		b := p.filled(1000, 1)
		p.attach().wantRefused("a buffer that another peer holds", b, mpool.ErrInvalid)
		p.intact("the buffer", b, 1)
		p.free(b)
	}},
}

func (p *pool) share(b mpool.Buffer) mpool.Handle {
	p.t.Helper()
	h, err := mpool.Share(p, b)
	need(p.t, "Share", err)
	return h
}

func (p *pool) transfer(b mpool.Buffer) mpool.Handle {
	p.t.Helper()
	h, err := mpool.Transfer(p, b)
	need(p.t, "Transfer", err)
	return h
}

// receive imports h by way of its text form, as another process would.
func (p *pool) receive(h mpool.Handle, size int) mpool.Buffer {
	p.t.Helper()
	h, err := mpool.ParseHandle(h.String())
	ok(p.t, "ParseHandle", err)
	b, err := mpool.Import(p, h)
	ok(p.t, "Import", err)
	ok(p.t, "Import", checkShape(b, size, 0))
	return b
}

func (p *pool) wantGone(what string, h mpool.Handle) {
	p.t.Helper()
	want(p.t, "Import of "+what, errOf(mpool.Import(p, h)), mpool.ErrStale)
}
