package base_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/sm"
)

// strand has another pool fail to deregister the last byte of b.
func strand(t *testing.T, b mpool.Buffer) {
	h, p := newHooked(&device{keys: map[uint32]grant{}})
	h.unpinErr = errors.New("a window is bound")
	want(t, p.Deregister(must(p.Register(b.Bytes()[len(b.Bytes())-1:], local))), h.unpinErr)
	want(t, p.Finalize(), nil)
}

// wantWithheld fills p with buffers of b's size, and fails if any has b's last byte.
func wantWithheld(t *testing.T, p mpool.Mpool, b mpool.Buffer) {
	t.Helper()
	b.Bytes()[len(b.Bytes())-1] = 1
	var all []mpool.Buffer
	for other, err := p.Alloc(len(b.Bytes()), 0); err == nil; other, err = p.Alloc(len(b.Bytes()), 0) {
		clear(other.Bytes())
		all = append(all, other)
	}
	if len(all) == 0 || b.Bytes()[len(b.Bytes())-1] != 1 {
		t.Errorf("the pool granted %d buffers: want some, and none with the pinned byte", len(all))
	}
	for _, other := range all {
		want(t, p.Free(other), nil)
	}
}

func TestABlockThatCouldNotBeDeregisteredIsNotUsedAgain(t *testing.T) {
	const capacity = 1 << 20
	pools := map[string]func(*testing.T, base.Options) mpool.Mpool{
		"private": func(_ *testing.T, o base.Options) mpool.Mpool {
			return must(base.New(base.Anonymous(), base.Spec{Size: capacity}, o))
		},
		"shared": func(t *testing.T, o base.Options) mpool.Mpool {
			return must(sm.Open(sm.Options{Dir: t.TempDir(), Size: capacity, Pool: o}))
		},
	}
	for name, open := range pools {
		for _, debug := range []bool{false, true} {
			for _, size := range []int{1000, 256 << 10} {
				for _, resized := range []int{0, size / 4} {
					t.Run(fmt.Sprint(name, " debug=", debug, " ", size, " to ", resized), func(t *testing.T) {
						p := open(t, base.Options{Debug: debug})
						b := must(p.Alloc(size, 0))
						strand(t, b)
						if resized > 0 {
							want(t, p.Free(must(p.Realloc(b, resized))), nil)
						} else {
							want(t, p.Free(b), nil)
						}
						want(t, p.Free(b), mpool.ErrStale)
						want(t, mpool.Trim(p), nil)
						_, err := mpool.Lookup(p, b.Bytes())
						want(t, err, mpool.ErrStale)
						wantWithheld(t, p, b)
						if s := must(mpool.StatsOf(p)); s.LiveBuffers != 0 || s.LiveBytes != 0 {
							t.Errorf("nothing is held, and the pool has %+v", s)
						}
						want(t, p.Finalize(), nil)
					})
				}
			}
		}
	}
}

func TestABlockThatCouldNotBeDeregisteredIsKeptFromOtherPeers(t *testing.T) {
	o := sm.Options{Dir: t.TempDir(), Size: 1 << 20}
	p, peer := must(sm.Open(o)), must(sm.Open(o))
	b := must(p.Alloc(1000, 0))
	strand(t, b)
	_, err := mpool.Transfer(p, b)
	want(t, err, mpool.ErrInvalid)
	imported := must(mpool.Import(peer, must(mpool.Share(p, b))))
	want(t, errors.Join(p.Free(b), peer.Free(imported)), nil)
	wantWithheld(t, peer, b)
	want(t, p.Finalize(), nil)
	wantKeptFrom(t, peer, imported)
	want(t, peer.Finalize(), nil)
}

func TestAFreeBlockWhosePinCannotBeEndedIsNotGranted(t *testing.T) {
	const size = 4 << 20
	for _, grow := range []bool{false, true} {
		p := must(base.New(base.Anonymous(), base.Spec{Size: 6 * size}, base.Options{}))
		h, other := newHooked(&device{keys: map[uint32]grant{}})
		before, b := must(p.Alloc(size, 0)), must(p.Alloc(size, 0))
		want(t, mpool.Cache(other, b.Bytes()), nil)
		want(t, other.Deregister(must(other.Register(b.Bytes(), local))), nil)
		h.unpinErr = errors.New("a window is bound")
		want(t, p.Free(b), nil)
		want(t, mpool.Trim(other), h.unpinErr)

		if !grow {
			wantWithheld(t, p, b)
		} else if before = must(p.Realloc(before, 2*size)); before.Addr() <= b.Addr() && b.Addr() < before.Addr()+2*size {
			t.Error("its neighbour grew into it")
		}
		want(t, errors.Join(p.Free(before), other.Finalize(), p.Finalize()), nil)
	}
}

func TestADirectPoolKeepsARegionThatCouldNotBeDeregistered(t *testing.T) {
	source := new(journal)
	p := must(base.New(source, base.Spec{}, base.Options{Allocator: base.Direct}))
	b := must(p.Alloc(4096, 0))
	strand(t, b)
	want(t, p.Free(b), nil)
	source.want(t, "map")
	want(t, p.Finalize(), nil)
}

// talkative runs a function in Unpin, as a registrar that logs does.
type talkative struct {
	base.Registrar
	unpinning func()
}

func (r talkative) Unpin(p base.Pinned) error {
	r.unpinning()
	return r.Registrar.Unpin(p)
}

func TestARefusalCanBeReadWhileFinalizeCallsTheRegistrar(t *testing.T) {
	var refusal error
	var text string
	registrar := talkative{&device{keys: map[uint32]grant{}}, func() { text = refusal.Error() }}
	p := must(sm.Open(sm.Options{Dir: t.TempDir(), Size: 1 << 20, Pool: base.Options{Registrar: registrar}}))
	must(mpool.Transfer(p, must(p.Alloc(1<<20, 0))))
	_, refusal = p.Alloc(1, 0)
	want(t, p.Finalize(), nil)
	if !strings.Contains(text, "in transit: 1 buffer") {
		t.Errorf("the registrar read %q", text)
	}
}

func TestDebugModeKeepsWhatReallocMovesIntoAQuarantinedBlock(t *testing.T) {
	p := must(sm.Open(sm.Options{Dir: t.TempDir(), Size: 64 << 10, Pool: base.Options{Debug: true}}))
	var all []mpool.Buffer
	for b, err := p.Alloc(1000, 0); err == nil; b, err = p.Alloc(1000, 0) {
		all = append(all, b)
	}
	strand(t, all[0]) // so that it must move, and only the next freed block is left
	copy(all[0].Bytes(), "kept")
	want(t, p.Free(all[1]), nil)
	all[1] = must(p.Realloc(all[0], 1001))
	if got := string(all[1].Bytes()[:4]); got != "kept" {
		t.Errorf("the buffer begins with %q", got)
	}
	for _, b := range all[1:] {
		want(t, p.Free(b), nil)
	}
	want(t, p.Finalize(), nil)
}
