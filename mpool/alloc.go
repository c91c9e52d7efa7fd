package mpool

import (
	"context"
	"errors"
)

// AllocZeroedPool is a pool that has a cheaper way to [AllocZeroed].
type AllocZeroedPool interface {
	Mpool
	AllocZeroed(size, align int) (Buffer, error)
}

// AllocZeroed is Alloc of a buffer that holds zeros. A pool that knows its pages to be
// fresh leaves them untouched, so that they take no memory until they are used.
//
// Any other pool, or a wrapper that is no [AllocZeroedPool], sees a call of its Alloc, and
// the buffer is then cleared.
func AllocZeroed(p Mpool, size, align int) (Buffer, error) {
	if q, ok := p.(AllocZeroedPool); ok {
		return q.AllocZeroed(size, align)
	}
	if p == nil {
		return Buffer{}, errNilPool
	}
	b, err := p.Alloc(size, align)
	if err != nil {
		return b, err
	}
	// The buffer is asked, since a wrapper without Unwrap hides that its pool is opaque.
	if b.origin == nil || b.origin.clear == nil {
		clear(b.Bytes())
	} else if err := b.origin.clear(b.Bytes()); err != nil {
		return Buffer{}, errors.Join(err, p.Free(b))
	}
	return b, nil
}

// AllocContextPool is a pool that supports [AllocContext].
type AllocContextPool interface {
	Mpool
	AllocContext(ctx context.Context, size, align int) (Buffer, error)
}

// AllocContext is Alloc that sleeps instead of failing with [ErrNoMemory]. A Free
// in any peer wakes it, and it notices a peer's death or an expired transfer within
// about 50 ms. It returns when ctx ends, even if the pool's source has yet to answer.
//
// Freed room goes to the oldest waiter that it fits. The oldest of all, after 50 ms,
// gets turns in which other calls of AllocContext wait though there is room for them, so
// that small requests cannot starve a large one. A turn is short, and never delays Alloc.
//
// Its errors are:
//   - ctx.Err() alone if ctx had ended before the call, even if there is room.
//   - Both ctx.Err() and ErrNoMemory if ctx ends during the wait.
//   - [ErrClosed] if p is finalized, before or during the wait.
//   - Alloc's other errors, such as [ErrTooLarge] and [ErrInvalid], without a wait.
//
// A pool that is full of transfers whose handles were lost has room again only
// once they expire or are dropped: see [Transfer].
func AllocContext(ctx context.Context, p Mpool, size, align int) (Buffer, error) {
	q, err := ability[AllocContextPool](p, "cannot wait for room")
	if err != nil {
		return Buffer{}, err
	}
	return q.AllocContext(ctx, size, align)
}
