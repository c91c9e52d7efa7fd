package base

import (
	"errors"

	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/mpool"
)

// bucketShell implements heap.Shell.
type bucketShell struct {
	*core
	heap *heap.Heap
}

func newBucketPool(c *core, h *heap.Heap) mpool.Mpool {
	h.Shell = bucketShell{c, h}
	return h
}

func (s bucketShell) Finalize() error {
	return s.close(func() error { return heap.Close(s.heap) })
}

func joinBucketPool(c *core, sharer heap.Sharer) (mpool.Mpool, error) {
	// The pages must stay from when they are committed until the pin keeps them.
	if c.options.Registrar != nil {
		if err := sharer.KeepPages(); err != nil {
			return nil, err
		}
	}
	memory, err := supply{c}.Map(c.limits.Capacity)
	if err != nil {
		return nil, err
	}
	segment := sharer.Segment()
	segment.Memory = memory
	h, err := heap.Join(segment, c.limits.Parameter, c.pins)
	if err != nil {
		return nil, errors.Join(err, memory.Backing.Unmap())
	}
	return newBucketPool(c, h), nil
}

// supply implements heap.Supply.
type supply struct{ *core }

func (s supply) Grain() int { return s.grain() }

// Paged is false for pinned regions, which are backed whole.
func (s supply) Paged() bool {
	_, ok := s.source.(Pager)
	return ok && s.options.Registrar == nil
}

func (s supply) Map(size int) (heap.Memory, error) {
	m, err := s.mapRegion(size, heap.MaxAlign)
	if err == nil && !s.Paged() {
		err = m.settle(size, size, s.pins.PinRegion)
	}
	if err != nil {
		return heap.Memory{}, err
	}
	memory := heap.Memory{
		Data:     m.data,
		PageSize: s.pageSize,
		Keys:     m.keys(),
		Offset:   m.region.Offset,
		Paged:    s.Paged(),
		Backing:  m,
	}
	if m.loan != nil {
		memory.Lost = m.loan.Lost()
	}
	return memory, nil
}
