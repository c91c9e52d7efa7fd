package adapt

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/mcapool/mcapool/mpool"
)

const arrowAlignment = 64

// ArrowAllocator is a memory.Allocator for github.com/apache/arrow-go. Its memory
// is zeroed and aligned to 64 bytes. It is safe from any goroutine.
//
// Arrow's interface has no error result. Allocate and Reallocate therefore panic
// when they cannot deliver, as Arrow's own allocators do. The value is an error
// that matches the pool's, such as [mpool.ErrNoMemory].
type ArrowAllocator struct {
	pool mpool.LookupPool
	err  atomic.Pointer[error]
}

// NewArrowAllocator returns an allocator that draws on pool, which must support
// [mpool.Lookup].
func NewArrowAllocator(pool mpool.Mpool) (*ArrowAllocator, error) {
	p, err := lookupPool(pool)
	if err != nil {
		return nil, fmt.Errorf("making an Arrow allocator: %w", err)
	}
	return &ArrowAllocator{pool: p}, nil
}

// Allocate returns size zero bytes.
func (a *ArrowAllocator) Allocate(size int) []byte {
	if size == 0 {
		return []byte{}
	}
	b, err := a.pool.Alloc(size, arrowAlignment)
	if err != nil {
		panic(fmt.Errorf("allocating %d bytes for Arrow: %w", size, err))
	}
	mem := b.Bytes()
	clear(mem)
	return mem
}

// Reallocate resizes mem, in place when it can. Bytes past len(mem) are zero.
// After a panic mem is as it was.
func (a *ArrowAllocator) Reallocate(size int, mem []byte) []byte {
	if size == 0 || cap(mem) == 0 {
		return a.move(size, mem)
	}
	b, err := a.pool.Lookup(mem)
	if err == nil {
		b, err = a.pool.Realloc(b, size)
	}
	switch {
	case err == nil:
		resized := b.Bytes()
		clear(resized[min(len(mem), size):])
		return resized
	case errors.Is(err, mpool.ErrInvalid):
		// Another peer holds the block too, or it is not the pool's.
		return a.move(size, mem)
	case errors.Is(err, mpool.ErrNoMemory) && size <= len(mem):
		// No smaller block is free, and the larger one will do.
		return mem[:size:size]
	}
	panic(fmt.Errorf("resizing an Arrow buffer from %d to %d bytes: %w", len(mem), size, err))
}

func (a *ArrowAllocator) move(size int, mem []byte) []byte {
	moved := a.Allocate(size)
	copy(moved, mem)
	a.Free(mem)
	return moved
}

// Free returns mem, which may be empty or shortened, to the pool. If the pool
// refuses it, nothing changes and [ArrowAllocator.Err] says why.
func (a *ArrowAllocator) Free(mem []byte) {
	if err := freeSlice(a.pool, mem); err != nil {
		first := fmt.Errorf("freeing an Arrow buffer of %d bytes: %w", len(mem), err)
		a.err.CompareAndSwap(nil, &first)
	}
}

// Err returns the first failure to free: memory that was already freed, that is
// not the pool's, or that outlived the pool, or corruption that debug mode found.
// It is nil if there was none.
func (a *ArrowAllocator) Err() error {
	if err := a.err.Load(); err != nil {
		return *err
	}
	return nil
}
