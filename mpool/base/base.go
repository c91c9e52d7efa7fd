// Package base builds pools, for the authors of components.
//
// A pool is three independent choices: a [Source] of pages, an [Allocator] that
// cuts them up, and a [Registrar] that pins them. A component supplies what is
// special about it and calls [New].
package base

import (
	"errors"
	"fmt"

	"github.com/mcapool/mcapool/internal/heap"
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
		c.pins.Guard.Close()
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
		if c.options.Registrar != nil {
			c.pins.OnShortage(func() (bool, error) { return heap.YieldIdle(h) })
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
