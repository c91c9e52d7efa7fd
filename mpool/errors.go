package mpool

import "errors"

// The kinds of error that pools return, for [errors.Is]. A pool that lacks an
// ability answers [errors.ErrUnsupported].
var (
	// ErrNoMemory means that the pool, or what backs it, is full for now.
	ErrNoMemory = errors.New("mpool: out of memory")
	// ErrTooLarge means that the request would not fit even in an empty pool.
	ErrTooLarge = errors.New("mpool: too large")
	// ErrInvalid means a bad argument or parameter, or another pool's buffer.
	ErrInvalid = errors.New("mpool: invalid argument")
	// ErrStale means a buffer, handle or registration that has already ended, or
	// a handle from another segment.
	ErrStale = errors.New("mpool: stale reference")
	// ErrClosed means that Finalize has been called.
	ErrClosed = errors.New("mpool: pool is finalized")
	// ErrLeak means that Finalize found buffers that were never freed.
	ErrLeak = errors.New("mpool: leak")
	// ErrCorrupt means that memory or a file does not hold what it must.
	ErrCorrupt = errors.New("mpool: corrupt")
	// ErrUnavailable means that a component cannot run here, or not now.
	ErrUnavailable = errors.New("mpool: unavailable")
)
