package base

import (
	"errors"
	"io"
	"sync"
	"time"

	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/internal/numa"
	"github.com/mcapool/mcapool/internal/parts"
	"github.com/mcapool/mcapool/internal/pins"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// core is what a pool has whatever its allocator.
type core struct {
	source    Source
	borrower  pins.Borrower // the source, if it has the allocations pinned
	options   Options
	limits    heap.Limits
	pageSize  int
	placement numa.Placement
	pins      *pins.Table
	finalize  sync.Once

	releaseAfter time.Duration
}

func newCore(source Source, spec Spec, options Options) (*core, error) {
	if spec.SizeParameter == "" {
		spec.SizeParameter = "the pool's size"
	}
	if err := errors.Join(spec.check(), options.checkCache()); err != nil {
		return nil, err
	}
	access, err := pins.Complete(options.Access | mpool.LocalWrite)
	if err != nil {
		return nil, err
	}
	borrower, _ := source.(pins.Borrower)
	if borrower != nil && (options.Registrar != nil || !borrower.CanBorrow()) {
		borrower = nil
	}
	if err := options.checkKeys(); err != nil && borrower == nil {
		return nil, err
	}
	options.Access = access
	c := &core{source: source, borrower: borrower, options: options, pageSize: max(spec.PageSize, sys.PageSize)}
	c.releaseAfter = spec.ReleaseAfter
	if c.placement, err = numa.Resolve(options.NUMA.Policy, options.NUMA.Nodes, options.NUMA.FollowDevice, options.Registrar); err != nil {
		return nil, err
	}
	c.limits = heap.Limits{Capacity: sys.RoundUp(spec.Size, c.grain()), Parameter: spec.SizeParameter}
	c.pins = pins.NewTable(c.pin, pins.Limits{Bytes: options.CacheSize, Count: options.CacheCount})
	return c, nil
}

func (c *core) grain() int { return max(c.pageSize, heap.UnitSize) }

// Parts implements parts.Holder.
func (c *core) Parts() parts.Parts { return parts.Parts{Source: c.source, Registrar: c.registrar()} }

// registrar returns what the pool pins with.
func (c *core) registrar() Registrar {
	if c.options.Registrar == nil {
		return Mlock()
	}
	return c.options.Registrar
}

func (c *core) pin(mem []byte, access mpool.Access) (raw.Keys, func() error, error) {
	registrar := c.registrar()
	pinned, err := registrar.Pin(mem, access)
	pinned.Bytes = mem
	keys := raw.Keys{Local: pinned.LKey, Remote: pinned.RKey, Native: pinned.Native}
	return keys, func() error { return registrar.Unpin(pinned) }, err
}

// close is Finalize. A pin must end before its memory does, and both before
// whatever made them.
func (c *core) close(closeAllocator func() error) (err error) {
	c.finalize.Do(func() {
		err = errors.Join(c.pins.Close(heap.ErrClosed), closeAllocator())
		if c.options.CloseRegistrar {
			err = errors.Join(err, closeIfCloser(c.options.Registrar))
		}
		err = errors.Join(err, c.closeSource(errors.Is(err, heap.ErrStillShared)))
	})
	return err
}

// closeSource closes the source once no pin reaches its memory: another pool's
// registration may outlast this pool. A peer that keeps blocks stays in its segment.
func (c *core) closeSource(stillShared bool) (err error) {
	guard := &c.pins.Guard
	guard.Close()
	sharer, shared := c.source.(heap.Sharer)
	if shared {
		sharer.Linger()
		if guard.Any() && c.options.Registrar != nil {
			err = sharer.AllowRelease() // undoes joinBucketPool's KeepPages
		}
	}
	return errors.Join(err, guard.Then(func() error {
		if shared && (stillShared || guard.Any()) {
			return nil
		}
		return closeIfCloser(c.source)
	}))
}

func closeIfCloser(v any) error {
	if closer, ok := v.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
