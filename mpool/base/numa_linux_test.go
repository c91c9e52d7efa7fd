package base_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv/pages"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

// deviceOn is a registrar whose device is on a node, or on an unknown one if negative.
type deviceOn struct {
	base.Registrar
	node int
}

func (d deviceOn) NUMANode() (int, bool) { return d.node, d.node >= 0 }

// touched is a source that backs its pages before the pool sees them.
type touched struct{ base.Source }

func (s touched) Map(size, align int) (base.Region, error) {
	r, err := s.Source.Map(size, align)
	clear(r.Bytes)
	return r, err
}

func TestGuestPagesLieOnTheNodesAskedFor(t *testing.T) {
	pages.InGuest(t)
	for _, c := range []struct {
		source  base.Source
		options base.Options
		want    []int
	}{
		{base.Anonymous(), base.Options{NUMA: base.NUMA{Nodes: []int{0}}}, []int{0}},
		{base.Anonymous(), base.Options{NUMA: base.NUMA{Nodes: []int{1}}, Allocator: base.Direct}, []int{1}},
		{base.Anonymous(), base.Options{NUMA: base.NUMA{Policy: base.Prefer, Nodes: []int{1}}}, []int{1}},
		{base.Anonymous(), base.Options{NUMA: base.NUMA{Policy: base.Interleave}}, []int{0, 1}},
		{base.Anonymous(), base.Options{NUMA: base.NUMA{FollowDevice: true}, Registrar: deviceOn{base.Mlock(), 0}}, []int{0}},
		{base.Anonymous(), base.Options{NUMA: base.NUMA{FollowDevice: true}, Registrar: deviceOn{base.Mlock(), 1}}, []int{1}},
		{touched{base.Anonymous()}, base.Options{NUMA: base.NUMA{Nodes: []int{0}}}, []int{0}},
		{touched{base.Anonymous()}, base.Options{NUMA: base.NUMA{Nodes: []int{1}}}, []int{1}},
	} {
		t.Run(fmt.Sprintf("%T%v", c.source, c.options.NUMA), func(t *testing.T) {
			p, err := base.New(c.source, base.Spec{}, c.options)
			if err != nil {
				t.Fatal(err)
			}
			b, err := p.Alloc(4<<20, 0)
			if err != nil {
				t.Fatal(err)
			}
			pages.WantOn(t, b.Bytes(), c.want...)
			if err := errors.Join(p.Free(b), p.Finalize()); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestGuestADeviceOnAnUnknownNodeIsNotFollowed(t *testing.T) {
	pages.InGuest(t)
	options := base.Options{NUMA: base.NUMA{FollowDevice: true}, Registrar: deviceOn{base.Mlock(), -1}}
	if _, err := base.New(base.Anonymous(), base.Spec{}, options); !errors.Is(err, mpool.ErrUnavailable) {
		t.Errorf("got %v, want ErrUnavailable", err)
	}
}
