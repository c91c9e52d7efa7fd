package base

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/numa"
	"github.com/mcapool/mcapool/internal/pins"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/mpool"
)

// Validate reports what [New] would refuse in spec and options on any machine,
// for a source that does not pin its own memory.
func Validate(spec Spec, options Options) error {
	placement := numa.Check(options.NUMA.Policy, options.NUMA.Nodes, options.NUMA.FollowDevice, options.Registrar)
	_, allocator := options.allocator(options.Registrar != nil)
	return errors.Join(spec.check(), options.checkLimits(), options.checkKeys(), spec.checkOpaque(options), placement, allocator)
}

func (s Spec) check() error {
	if s.Size < 0 || s.Size > format.MaxRegion {
		return fmt.Errorf("%w: %s is %s: use at most %s, or 0 for no limit",
			mpool.ErrInvalid, cmp.Or(s.SizeParameter, "the pool's size"), quantity.Bytes(s.Size), quantity.Bytes(format.MaxRegion))
	}
	if s.PageSize < 0 || s.PageSize > format.MaxRegion || s.PageSize&(s.PageSize-1) != 0 {
		return fmt.Errorf("%w: page size %d: use a power of two", mpool.ErrInvalid, s.PageSize)
	}
	return nil
}

// checkOpaque refuses what only works on the kernel's own pages.
func (s Spec) checkOpaque(o Options) error {
	_, locks := o.Registrar.(locker)
	switch {
	case s.Opaque == nil:
	case locks:
		return fmt.Errorf("%w: registrar is mlock, but the CPU cannot touch this pool's memory: leave it unset, or name one that knows the device", mpool.ErrInvalid)
	case o.NUMA.Policy != "" || len(o.NUMA.Nodes) > 0 || o.NUMA.FollowDevice:
		return fmt.Errorf("%w: numa_policy or numa_nodes is set, but the CPU cannot touch this pool's memory, so the kernel cannot place it: leave them unset", mpool.ErrInvalid)
	}
	return nil
}

func (o Options) checkLimits() error {
	if o.Quota < 0 {
		return fmt.Errorf("%w: quota is %d: give a number of bytes, or 0 for no limit", mpool.ErrInvalid, o.Quota)
	}
	if o.CacheSize < 0 || o.CacheCount < 0 {
		return fmt.Errorf("%w: cache_size is %d and cache_count %d: neither may be negative, and 0 is no limit",
			mpool.ErrInvalid, o.CacheSize, o.CacheCount)
	}
	return nil
}

// allocator returns that of a pool which pins its allocations, or of one which does not.
func (o Options) allocator(pinned bool) (Allocator, error) {
	switch {
	case !pinned || !o.UnpinOnFree:
	case o.Allocator == "":
		return Direct, nil
	case o.Allocator == Bucket:
		return "", fmt.Errorf("%w: leave_pinned is off, which needs the direct allocator in a pool that pins, but allocator is %s: drop one of them",
			mpool.ErrInvalid, Bucket)
	}
	return o.Allocator, nil
}

// checkKeys refuses remote access that the registrar cannot give.
func (o Options) checkKeys() error {
	access, err := pins.Complete(o.Access | mpool.LocalWrite)
	if _, locks := o.Registrar.(locker); err == nil && access != mpool.LocalWrite && (o.Registrar == nil || locks) {
		return fmt.Errorf("%w: access is %v, which needs a registrar that makes keys: set registrar to rdma", mpool.ErrInvalid, access)
	}
	return err
}
