package sm_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

// target is a peer that is sent forged handles, while another holds blocks.
type target struct {
	pool   mpool.Mpool
	blocks []block
	got    []int64 // offsets of the transfers that it has imported
}

func newTarget(t *testing.T) *target {
	t.Helper()
	options := sm.Options{Name: "forgery", Dir: dirLeftEmpty(t), Size: fixtureSize, OnDemand: true}
	return &target{blocks: populate(t, open(t, options)), pool: open(t, options)}
}

// offer imports a handle with a valid checksum. A forgery may hit on a block that
// was sent, but then yields exactly that block, and a transfer only once.
func (v *target) offer(t *testing.T, forged raw.Handle) {
	t.Helper()
	h, err := mpool.ParseHandle(forged.Public().String())
	testenv.Must(t, err)
	got, err := mpool.Import(v.pool, h)
	if errors.Is(err, mpool.ErrStale) || errors.Is(err, mpool.ErrInvalid) {
		return
	}
	testenv.Must(t, err)
	where, err := mpool.Locate(v.pool, got)
	testenv.Must(t, err)
	i := slices.IndexFunc(v.blocks, func(b block) bool { return b.Offset == where.Offset })
	if i < 0 || !bytes.Equal(got.Bytes(), v.blocks[i].content()) || slices.Contains(v.got, where.Offset) {
		t.Fatalf("%+v yields %+v, which nobody sent or which was imported before", forged, where)
	}
	if v.blocks[i].InTransit {
		v.got = append(v.got, where.Offset)
	}
}

func TestAForgedHandleYieldsOnlyABlockThatWasSent(t *testing.T) {
	v := newTarget(t)
	for _, b := range v.blocks {
		h := raw.OpenHandle(b.Handle)
		for bit := range 64 {
			v.offer(t, raw.Handle{Segment: h.Segment ^ 1<<bit, Block: h.Block, Stamp: h.Stamp})
			v.offer(t, raw.Handle{Segment: h.Segment, Block: h.Block ^ 1<<bit, Stamp: h.Stamp})
			v.offer(t, raw.Handle{Segment: h.Segment, Block: h.Block, Stamp: h.Stamp ^ 1<<bit})
		}
		for offset := uint64(0); offset <= fixtureSize; offset += 256 {
			v.offer(t, raw.Handle{Segment: h.Segment, Block: h.Block - uint64(b.Offset) + offset, Stamp: h.Stamp})
		}
		for _, other := range v.blocks {
			v.offer(t, raw.Handle{Segment: h.Segment, Block: raw.OpenHandle(other.Handle).Block, Stamp: h.Stamp})
		}
	}
	if len(v.got) != 3 {
		t.Errorf("%d transfers were imported, but the 3 true handles were among those offered", len(v.got))
	}
}

func FuzzForgedHandle(f *testing.F) {
	for which := range uint(6) {
		f.Add(which, uint64(64), uint64(0))
		f.Add(which, uint64(1<<40), uint64(7))
	}
	f.Fuzz(func(t *testing.T, which uint, blockFlips, stampFlips uint64) {
		v := newTarget(t)
		h := raw.OpenHandle(v.blocks[which%uint(len(v.blocks))].Handle)
		forged := raw.Handle{Segment: h.Segment, Block: h.Block ^ blockFlips, Stamp: h.Stamp ^ stampFlips}
		v.offer(t, forged)
		v.offer(t, h)
		v.offer(t, forged)
	})
}
