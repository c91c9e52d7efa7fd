// Package base builds pools, for the authors of components.
//
// A pool is three independent choices: a [Source] of pages, an [Allocator] that
// cuts them up, and a [Registrar] that pins them. A component supplies what is
// special about it and calls [New].
package base

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/internal/numa"
	"github.com/mcapool/mcapool/internal/pins"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// New returns a pool of source's memory. The pool owns source from then on, even
// if New fails.
func New(source Source, spec Spec, options Options) (mpool.Mpool, error) {
	if source == nil {
		return nil, fmt.Errorf("%w: the source is nil", mpool.ErrInvalid)
	}
	p, err := build(source, spec, options)
	if err != nil {
		return nil, errors.Join(err, closeIfCloser(source))
	}
	return p, nil
}

func build(source Source, spec Spec, options Options) (mpool.Mpool, error) {
	c, err := newCore(source, spec, options)
	if err != nil {
		return nil, err
	}
	newPool := c.newPool
	if options.Debug || options.DebugProfile != "" {
		newPool = c.newDebugPool
	}
	p, err := newPool()
	if err != nil {
		return nil, errors.Join(err, c.pins.Close(heap.ErrClosed))
	}
	return p, nil
}

func (c *core) newPool() (mpool.Mpool, error) {
	sharer, shared := c.source.(heap.Sharer)
	switch c.options.Allocator {
	case "", Bucket:
		if shared {
			return joinBucketPool(c, sharer)
		}
		h := heap.NewPrivate(supply{c}, c.limits, c.pins)
		if (supply{c}).Paged() {
			heap.SetDecay(h, c.releaseAfter)
		}
		return newBucketPool(c, h), nil
	case Direct:
		if shared {
			return nil, fmt.Errorf("%w: allocator is %q or leave_pinned is off, which maps each buffer apart and cannot serve a shared pool: use %q",
				mpool.ErrInvalid, Direct, Bucket)
		}
		return newDirectPool(c), nil
	}
	return nil, fmt.Errorf("%w: allocator is %q: use %q or %q", mpool.ErrInvalid, c.options.Allocator, Bucket, Direct)
}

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

// SourceOf returns the source of a pool that [New] made, or nil for any other
// pool. It sees through a decorator's Unwrap, and lets a component find its own
// state behind a pool.
func SourceOf(p mpool.Mpool) Source {
	if c := coreOf(p); c != nil {
		return c.source
	}
	return nil
}

// RegistrarOf returns what a pool that [New] made pins with, or nil for any
// other pool. Like [SourceOf], it sees through decorators.
func RegistrarOf(p mpool.Mpool) Registrar {
	if c := coreOf(p); c != nil {
		return c.registrar()
	}
	return nil
}

func coreOf(p mpool.Mpool) *core {
	const maxDecorators = 100
	for range maxDecorators {
		switch pool := p.(type) {
		case *heap.Heap:
			return pool.Shell.(bucketShell).core
		case *directPool:
			return pool.core
		case interface{ Unwrap() mpool.Mpool }:
			p = pool.Unwrap()
		default:
			return nil
		}
	}
	return nil
}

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
		err = errors.Join(err, closeIfCloser(c.source))
	})
	return err
}

func closeIfCloser(v any) error {
	if closer, ok := v.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
