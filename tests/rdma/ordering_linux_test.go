//go:build cgo

package rdma_test

import (
	"errors"
	"io"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/rdma"
	"github.com/mcapool/mcapool/registry"
)

func TestOrderingIsRelaxedOnlyWhereItIsAskedFor(t *testing.T) {
	withFakeVerbs(t, func() {
		const flag = 1 << 20 // IBV_ACCESS_RELAXED_ORDERING, which the fake shows in the lkey
		strict, err := rdma.OpenRegistrar("ib0")
		testenv.Must(t, err)
		relaxed := rdma.RelaxedOrdering(strict)
		t.Cleanup(func() { testenv.Must(t, errors.Join(relaxed.(io.Closer).Close(), strict.(io.Closer).Close())) })
		for _, c := range []struct {
			settings string
			given    base.Registrar
			want     uint32
		}{
			{"", nil, 0},
			{"rdma.relaxed_ordering=true", nil, flag},
			{"rdma.relaxed_ordering=true", strict, flag},
			{"components=anon registrar=rdma", nil, 0},
			{"components=anon registrar=rdma rdma.relaxed_ordering=true", nil, flag},
			{"components=anon", strict, 0},
			{"components=anon", relaxed, flag},
		} {
			var options []registry.Option
			if c.given != nil {
				options = append(options, registry.WithRegistrar(c.given))
			}
			pool := open(t, c.settings, options...)
			for _, m := range []memory{alloc(t, pool), register(t, pool, make([]byte, 100), mpool.RemoteWrite)} {
				if got := m.key.LKey() & flag; got != c.want {
					t.Errorf("%+v: the flag is %#x", c, got)
				}
			}
		}
		_, err = rdma.Open(rdma.Options{RelaxedOrdering: true, Pool: base.Options{Registrar: struct{ base.Registrar }{strict}}})
		testenv.WantError(t, err, mpool.ErrInvalid, "rdma.relaxed_ordering")
	})
}

func TestGuestBytesArriveUnderRelaxedOrdering(t *testing.T) {
	guestWithQueuePairs(t)
	pool := open(t, "rdma.relaxed_ordering=true access=remote_read,remote_write")
	a, b, link := alloc(t, pool), alloc(t, pool), connect(t, pool, pool)
	for _, op := range []operation{link.Send, link.Write, link.Read} {
		op.moves(t, a, b)
	}
}
