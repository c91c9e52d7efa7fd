package hugepage

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/topology"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

// newTransparent returns ordinary memory that the kernel is asked to back with huge pages.
func newTransparent(o Options) (base.Pager, int, error) {
	t := topology.TransparentHugePages()
	// 1 disables them. 3 still allows them in regions with MADV_HUGEPAGE, as ours are.
	disabled, _ := unix.PrctlRetInt(unix.PR_GET_THP_DISABLE, 0, 0, 0, 0)
	switch {
	case t.Size == 0:
		return nil, 0, fmt.Errorf("%w: this kernel has no transparent huge pages: turn hugepage.transparent off", mpool.ErrUnavailable)
	case o.PageSize != 0 && o.PageSize != t.Size:
		return nil, 0, fmt.Errorf("%w: hugepage.page_size is %s, but hugepage.transparent gives only pages of %s: drop one of them",
			mpool.ErrInvalid, quantity.Bytes(o.PageSize), quantity.Bytes(t.Size))
	case t.Mode == "never":
		return nil, 0, fmt.Errorf("%w: hugepage.transparent is on, but %s says never: write madvise to it", mpool.ErrUnavailable, t.Path)
	case disabled == 1:
		return nil, 0, fmt.Errorf("%w: hugepage.transparent is on, but this process runs under PR_SET_THP_DISABLE: start it without", mpool.ErrUnavailable)
	}
	return advised{Pager: base.Anonymous(), advice: unix.MADV_HUGEPAGE}, t.Size, nil
}
