package adapt

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/mcapool/mcapool/mpool"
)

const (
	defaultBufferSize = 32 << 10 // what a ReverseProxy makes for itself
	maxBufferSize     = 1 << 30  // Get must be able to make one on the Go heap
)

// BufferPool is an httputil.BufferPool. It is safe from any goroutine.
type BufferPool struct {
	pool mpool.LookupPool
	size int
	err  atomic.Pointer[error]
}

// NewBufferPool returns a source of buffers of size bytes: at most 1 GiB, or 0
// for 32 KiB. The pool must support [mpool.Lookup].
func NewBufferPool(pool mpool.Mpool, size int) (*BufferPool, error) {
	if size < 0 || size > maxBufferSize {
		return nil, fmt.Errorf("%w: NewBufferPool got the size %d: give up to 1 GiB, or 0 for 32 KiB",
			mpool.ErrInvalid, size)
	}
	if size == 0 {
		size = defaultBufferSize
	}
	p, err := lookupPool(pool)
	if err == nil {
		err = tryAlloc(p, size)
	}
	if err != nil {
		return nil, fmt.Errorf("making a BufferPool of %d-byte buffers: %w", size, err)
	}
	return &BufferPool{pool: p, size: size}, nil
}

// tryAlloc finds a size that can never fit, which Get would hide for good.
func tryAlloc(pool mpool.Mpool, size int) error {
	b, err := pool.Alloc(size, 0)
	if errors.Is(err, mpool.ErrNoMemory) {
		return nil
	}
	if err != nil {
		return err
	}
	return pool.Free(b)
}

// Get returns a buffer with unspecified contents, which needs one Put. It cannot
// fail, so when the pool is full or finalized the buffer comes from the Go heap.
// A full pool counts that in [mpool.Stats.Refusals].
func (p *BufferPool) Get() []byte {
	b, err := p.pool.Alloc(p.size, 0)
	if err != nil {
		return make([]byte, p.size)
	}
	return b.Bytes()
}

// Put takes back a buffer from Get, which may have been shortened.
func (p *BufferPool) Put(mem []byte) {
	// What the pool refuses came from the Go heap, and is left to the collector.
	if err := freeSlice(p.pool, mem); errors.Is(err, mpool.ErrCorrupt) {
		first := fmt.Errorf("putting back a buffer of %d bytes: %w", len(mem), err)
		p.err.CompareAndSwap(nil, &first)
	}
}

// Err returns the first [mpool.ErrCorrupt] that Put met, or nil. A pool in debug
// mode reports each corruption once, so it shows nowhere else.
func (p *BufferPool) Err() error {
	if err := p.err.Load(); err != nil {
		return *err
	}
	return nil
}
