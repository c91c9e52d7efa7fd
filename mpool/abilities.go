package mpool

import (
	"context"
	"errors"
	"fmt"
)

// StatsPool is a pool that supports [StatsOf].
type StatsPool interface {
	Mpool
	Stats() (Stats, error)
}

// StatsOf returns p's statistics. It walks the pool's blocks, so that Alloc and
// Free need keep no counters: call it to monitor, not on every allocation.
func StatsOf(p Mpool) (Stats, error) {
	q, err := ability[StatsPool](p, "keeps no statistics")
	if err != nil {
		return Stats{}, err
	}
	return q.Stats()
}

// TrimPool is a pool that supports [Trim].
type TrimPool interface {
	Mpool
	Trim() error
}

// Trim returns p's free pages to the system, and ends its idle pins. Pages that
// a live key reaches stay.
func Trim(p Mpool) error {
	q, err := ability[TrimPool](p, "cannot be trimmed")
	if err != nil {
		return err
	}
	return q.Trim()
}

// LookupPool is a pool that supports [Lookup].
type LookupPool interface {
	Mpool
	Lookup(mem []byte) (Buffer, error)
}

// Lookup returns the held buffer that starts where mem does, for APIs that hand
// back only the slice. The slice may have been shortened; one without capacity
// yields the zero Buffer. A slice has no generation, so if its block was freed
// and allocated again, the result is the new buffer.
func Lookup(p Mpool, mem []byte) (Buffer, error) {
	q, err := ability[LookupPool](p, "cannot find a buffer by its slice")
	if err != nil {
		return Buffer{}, err
	}
	return q.Lookup(mem)
}

// AllocContextPool is a pool that supports [AllocContext].
type AllocContextPool interface {
	Mpool
	AllocContext(ctx context.Context, size, align int) (Buffer, error)
}

// AllocContext is Alloc that sleeps while the pool is full. If ctx ends during
// the wait, the error matches both ctx.Err() and [ErrNoMemory]. Waiters are not
// served in order.
func AllocContext(ctx context.Context, p Mpool, size, align int) (Buffer, error) {
	q, err := ability[AllocContextPool](p, "cannot wait for room")
	if err != nil {
		return Buffer{}, err
	}
	return q.AllocContext(ctx, size, align)
}

// CachePool is a pool that supports [Cache] and [Uncache].
type CachePool interface {
	Mpool
	Cache(mem []byte) error
	Uncache(mem []byte) error
}

const noCache = "has no registration cache"

// Cache promises that mem stays mapped until [Uncache] or Finalize. Pins within
// it then outlast Deregister and serve later calls of Register, so a remote key
// to it also works until its pin is evicted. Ranges must not overlap.
func Cache(p Mpool, mem []byte) error {
	q, err := ability[CachePool](p, noCache)
	if err != nil {
		return err
	}
	return q.Cache(mem)
}

// Uncache withdraws a range that was given to [Cache]. Its idle pins end at
// once, and the others with their last Deregister.
func Uncache(p Mpool, mem []byte) error {
	q, err := ability[CachePool](p, noCache)
	if err != nil {
		return err
	}
	return q.Uncache(mem)
}

// SharePool is a pool that supports [Share], [Transfer] and [Import].
type SharePool interface {
	Mpool
	Share(b Buffer) (Handle, error)
	Transfer(b Buffer) (Handle, error)
	Import(h Handle) (Buffer, error)
}

const notShared = "is not shared with other processes: use the sm component"

// Share returns a handle that any peer may import, any number of times, for as
// long as somebody holds the block. The caller keeps its own hold.
func Share(p Mpool, b Buffer) (Handle, error) {
	q, err := ability[SharePool](p, notShared)
	if err != nil {
		return Handle{}, err
	}
	return q.Share(b)
}

// Transfer turns the caller's hold, which must be the only one, into a handle
// that can be imported exactly once. It makes b and earlier handles stale. The
// block outlives the sender; a sender that imports the handle cancels it.
func Transfer(p Mpool, b Buffer) (Handle, error) {
	q, err := ability[SharePool](p, notShared)
	if err != nil {
		return Handle{}, err
	}
	return q.Transfer(b)
}

// Import returns a hold of the caller's own on the block that h names. Free
// gives it up.
func Import(p Mpool, h Handle) (Buffer, error) {
	q, err := ability[SharePool](p, notShared)
	if err != nil {
		return Buffer{}, err
	}
	return q.Import(h)
}

// Location is where a buffer lies in a file. Offset is not always a multiple of
// the page size, so round it down for mmap.
type Location struct {
	Path   string
	Offset int64
	Size   int
}

// LocatePool is a pool that supports [Locate].
type LocatePool interface {
	Mpool
	Locate(b Buffer) (Location, error)
}

// Locate tells a program in any language where to map b. That program has no
// hold, so keep b until it has finished.
func Locate(p Mpool, b Buffer) (Location, error) {
	q, err := ability[LocatePool](p, "keeps its memory in no file: use the sm component")
	if err != nil {
		return Location{}, err
	}
	return q.Locate(b)
}

// maxDecorators stops the search at a decorator that unwraps to itself.
const maxDecorators = 100

// ability returns the outermost pool that is a T, following Unwrap() Mpool.
func ability[T any](p Mpool, lack string) (T, error) {
	var none T
	if p == nil {
		return none, fmt.Errorf("%w: the pool is nil: check the error from Open", ErrInvalid)
	}
	for range maxDecorators {
		if q, ok := p.(T); ok {
			return q, nil
		}
		decorator, ok := p.(interface{ Unwrap() Mpool })
		if !ok {
			break
		}
		p = decorator.Unwrap()
	}
	return none, fmt.Errorf("mpool: %w: this pool %s", errors.ErrUnsupported, lack)
}
