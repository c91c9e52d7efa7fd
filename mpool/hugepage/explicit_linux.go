package hugepage

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/numa"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/internal/topology"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

// explicit is the source of the pages that an administrator has set aside.
//
// It does not rely on the reservation that mmap can make, which names no node
// and so leaves a bound mapping to raise SIGBUS. Commit takes the pages instead.
type explicit struct {
	advised
	pageSize  int
	placement numa.Placement
}

func newExplicit(o Options, placement numa.Placement) (base.Pager, int, error) {
	sizes := topology.HugePageSizes()
	pageSize := cmp.Or(o.PageSize, topology.DefaultHugePageSize())
	if len(sizes) == 0 {
		return nil, 0, fmt.Errorf("%w: this kernel shows no explicit huge pages in /sys: try hugepage.transparent", mpool.ErrUnavailable)
	}
	if pageSize == 0 {
		return nil, 0, fmt.Errorf("%w: the default huge page size cannot be read from /proc/meminfo: try again, or set hugepage.page_size", mpool.ErrUnavailable)
	}
	if !slices.Contains(sizes, pageSize) {
		var names []string
		for _, size := range sizes {
			names = append(names, quantity.Bytes(size))
		}
		return nil, 0, fmt.Errorf("%w: hugepage.page_size is %s, which this machine does not have: use %s",
			mpool.ErrInvalid, quantity.Bytes(pageSize), strings.Join(names, " or "))
	}
	if pages, need := topology.CountHugePages(pageSize, placement.Bound()), max(o.Size, pageSize); pages.Room() < need {
		reason := pages.Shortage(need)
		if o.Size > pageSize {
			reason += "; hugepage.size is " + quantity.Bytes(o.Size)
		}
		return nil, 0, tooFewError(reason + "; hugepage.transparent needs none reserved")
	}
	flags := unix.MAP_NORESERVE | unix.MAP_HUGETLB | bits.TrailingZeros(uint(pageSize))<<unix.MAP_HUGE_SHIFT
	// After a fork, a write would need a second page, and raise SIGBUS without one.
	return explicit{advised{base.Anonymous(), flags, unix.MADV_DONTFORK}, pageSize, placement}, pageSize, nil
}

// tryPage finds a limit that cannot be read, such as that of a cgroup above the container's.
func tryPage(source base.Pager) error {
	s, ok := source.(explicit)
	if !ok {
		return nil
	}
	r, err := s.Map(s.pageSize, s.pageSize)
	if err != nil {
		return err
	}
	if s.placement.IsSet() {
		if err := s.placement.Apply(r.Bytes); err != nil {
			return errors.Join(err, s.Unmap(r))
		}
	}
	if err = sys.Populate(r.Bytes, s.pageSize); errors.Is(err, unix.ENOSPC) {
		err = tooFewError(s.count().Shortage(s.pageSize))
	} else if err != nil {
		err = sys.Failed(err, "populating a huge page")
	}
	return errors.Join(err, s.Unmap(r))
}

// tooFewError is a shortage at Open, where another component may be tried.
type tooFewError string

func (e tooFewError) Error() string { return mpool.ErrUnavailable.Error() + ": " + string(e) }
func (tooFewError) Unwrap() []error { return []error{mpool.ErrUnavailable, mpool.ErrNoMemory} }

func (s explicit) Commit(r base.Region, offset, size int) error {
	// Count first, so that a request that must fail takes no pages from other
	// programs. The pages at the two ends of the range may be committed already.
	if fresh := size - 2*s.pageSize; fresh > 0 && s.count().Room() < fresh {
		return s.shortage(size)
	}
	err := sys.Populate(r.Bytes[offset:][:size], s.pageSize)
	if sys.Shortage(err) {
		return s.shortage(size)
	}
	if err != nil {
		return sys.Failed(err, "populating %s of huge pages", quantity.Bytes(size))
	}
	return nil
}

func (s explicit) shortage(size int) error {
	return fmt.Errorf("%w: %s", mpool.ErrNoMemory, s.count().Shortage(size))
}

// count reads how many pages there are now on the nodes that the pool may use.
func (s explicit) count() topology.HugePages {
	return topology.CountHugePages(s.pageSize, s.placement.Bound())
}
