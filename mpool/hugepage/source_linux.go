package hugepage

import (
	"fmt"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/numa"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

// newSource checks the options before the machine, so that a bad one is never
// taken for a lack of pages.
func newSource(o Options) (source base.Pager, pageSize int, err error) {
	if o.Size < 0 || o.Size > format.MaxRegion {
		return nil, 0, fmt.Errorf("%w: hugepage.size is %s: use at most %s, or 0 for no limit",
			mpool.ErrInvalid, quantity.Bytes(o.Size), quantity.Bytes(format.MaxRegion))
	}
	placement, err := numa.Resolve(o.Pool.NUMA.Policy, o.Pool.NUMA.Nodes, o.Pool.NUMA.FollowDevice, o.Pool.Registrar)
	if err != nil {
		return nil, 0, err
	}
	if o.Transparent {
		return newTransparent(o)
	}
	return newExplicit(o, placement.Bound())
}
