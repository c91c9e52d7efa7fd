package adapt

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/mcapool/mcapool/mpool"
)

const (
	defaultBufferSize = 32 << 10 // what a ReverseProxy makes for itself
	maxBufferSize     = 1 << 30  // Get must be able to make one on the Go heap
)

// BufferPool is an httputil.BufferPool. It is safe from any goroutine.
type BufferPool struct {
	tracker *tracker
	size    int
}

// NewBufferPool returns a source of buffers of size bytes: at most 1 GiB, or 0
// for 32 KiB. The pool must support [mpool.Lookup].
func NewBufferPool(pool mpool.Mpool, size int) (*BufferPool, error) {
	if size < 0 || size > maxBufferSize {
		return nil, fmt.Errorf("%w: NewBufferPool got the size %d: give up to 1 GiB, or 0 for 32 KiB",
			mpool.ErrInvalid, size)
	}
	size = cmp.Or(size, defaultBufferSize)
	t, err := newTracker(pool)
	if err == nil {
		err = tryAlloc(pool, size)
	}
	if err != nil {
		return nil, fmt.Errorf("making a BufferPool of %d-byte buffers: %w", size, err)
	}
	return &BufferPool{tracker: t, size: size}, nil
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
func (p *BufferPool) Get() []byte {
	b, err := p.tracker.pool.Alloc(p.size, 0)
	if err != nil {
		return p.tracker.allocFromGo(p.size)
	}
	return p.tracker.track(b)
}

// Put takes back a buffer from Get, given any slice of it. It leaves other memory
// alone, and reports that in [BufferPool.Err].
func (p *BufferPool) Put(mem []byte) { p.tracker.giveBack(mem) }

// Fallbacks returns how many buffers Get has taken from the Go heap.
func (p *BufferPool) Fallbacks() int64 { return p.tracker.fallbacks.Load() }

// Err returns the first mistake that Put met: memory that Get never gave, that was
// put back already, or that outlived the pool. With it comes the first
// [mpool.ErrCorrupt], which a pool in debug mode reports nowhere else.
func (p *BufferPool) Err() error { return p.tracker.err() }
