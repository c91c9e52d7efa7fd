package hugepage

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/numa"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/sys"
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
	return newExplicit(o, placement)
}

// advised is anonymous memory that is mapped with further flags, and given to madvise.
type advised struct {
	base.Pager
	flags, advice int
}

func (s advised) Map(size, align int) (base.Region, error) {
	mem, err := sys.Map(-1, 0, size, align, unix.MAP_PRIVATE|unix.MAP_ANON|s.flags)
	if err != nil {
		return base.Region{}, err
	}
	if err := unix.Madvise(mem, s.advice); err != nil {
		return base.Region{}, errors.Join(sys.Failed(err, "madvise of %s of huge pages", quantity.Bytes(size)), sys.Unmap(mem))
	}
	return base.Region{Bytes: mem}, nil
}

// DiscardPart implements core.Divisible.
func (s advised) DiscardPart(part core.Part) error {
	return s.Release(base.Region{Bytes: part}, 0, len(part))
}
