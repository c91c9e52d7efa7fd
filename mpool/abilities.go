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

// StatsOf returns p's statistics, after taking back what dead peers held and
// transfers that have expired. It walks the pool's blocks, so that Alloc and Free
// need keep no counters: call it to monitor, not on every allocation.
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

// Trim returns p's free pages to the system, and unpins memory that is pinned only
// for reuse. Pages that a [Registration] still covers stay, and a shared pool
// keeps all its pages while any peer has a registrar.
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
// and allocated again, the result is the new buffer. To free it, [FreeSlice] is faster.
//
// The error is [ErrInvalid] if no buffer of p starts there. Memory that was freed
// or transferred is [ErrStale], or ErrInvalid once the pool has unmapped it or cut it into other blocks.
func Lookup(p Mpool, mem []byte) (Buffer, error) {
	q, err := ability[LookupPool](p, "cannot find a buffer by its slice")
	if err != nil {
		return Buffer{}, err
	}
	return q.Lookup(mem)
}

// FreeSlicePool is a pool that has a faster way to [FreeSlice].
type FreeSlicePool interface {
	Mpool
	FreeSlice(mem []byte) error
}

// FreeSlice is [Lookup] and Free in one call, with their errors. It is for APIs that hand
// back only the slice. A slice has no generation, so if its block was freed and allocated
// again, FreeSlice frees the new buffer.
//
// A wrapper that is no [FreeSlicePool] sees a call of its Free.
func FreeSlice(p Mpool, mem []byte) error {
	if q, ok := p.(FreeSlicePool); ok {
		return q.FreeSlice(mem)
	}
	return lookupAndFree(p, mem)
}

// lookupAndFree looks again if another call ends the hold first, since a peer may have
// several holds on one block.
func lookupAndFree(p Mpool, mem []byte) error {
	b, err := Lookup(p, mem)
	if err != nil {
		return err
	}
	for {
		if err = p.Free(b); !errors.Is(err, ErrStale) {
			return err
		}
		next, lookupErr := Lookup(p, mem)
		if lookupErr != nil || next == b {
			return err
		}
		b = next
	}
}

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

// CachePool is a pool that supports [Cache] and [Uncache].
type CachePool interface {
	Mpool
	Cache(mem []byte) error
	Uncache(mem []byte) error
}

const noCache = "has no registration cache"

// Cache is the caller's promise that mem stays mapped, and as writable as it is, until
// [Uncache] or Finalize. Pins within it then outlast Deregister and serve later calls
// of Register, so a remote key to it also works until its pin is evicted or its buffer
// is freed. A range that is empty, or overlaps one given before, is [ErrInvalid].
func Cache(p Mpool, mem []byte) error {
	q, err := ability[CachePool](p, noCache)
	if err != nil {
		return err
	}
	return q.Cache(mem)
}

// Uncache withdraws a range that was given to [Cache]. Its idle pins end at
// once, and the others with their last Deregister. Any other range is [ErrInvalid].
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

// Share returns a handle that any peer may [Import], any number of times, for as
// long as somebody holds the block. The caller keeps its own hold, and the handle
// is not a hold: if the caller frees b or dies before anybody has imported it, the block
// is freed and the handle goes stale.
//
// After an error b is as it was. The errors are:
//   - [ErrStale] if b was freed, reallocated or transferred.
//   - [ErrInvalid] if b is the zero Buffer, or came from another pool or peer.
//   - [ErrNoMemory] if there is no room to record one more shared block. [Transfer]
//     needs none.
//   - [errors.ErrUnsupported] if p is not a shared pool.
func Share(p Mpool, b Buffer) (Handle, error) {
	q, err := ability[SharePool](p, notShared)
	if err != nil {
		return Handle{}, err
	}
	return q.Share(b)
}

// Transfer turns the caller's hold, which must be the only one, into a handle
// that one call of [Import] turns back. It makes b and earlier handles stale, and
// the caller must no longer touch the memory. A sender that imports the handle
// cancels the transfer.
//
// Until then the block is in transit and belongs to no peer. It outlasts the death
// or Finalize of sender and receiver, as long as the segment does: while it has a
// peer, or with sm.persist. It expires when the sender's sm.transit_ttl (TransitTTL
// in sm.Options) passes. With neither that nor sm.persist, an allocation that would
// be refused takes it back if the sender was killed, and it and the pool's last import
// are five minutes old. With sm.transit_ttl never, only mpoolctl drop frees it.
// [Stats] counts the blocks in transit, and those that expired.
//
// After an error nothing is in transit, and a hold that the caller had is still
// its to free. The errors are:
//   - [ErrStale] if b was freed, reallocated or transferred.
//   - [ErrInvalid] if the block has another hold, even in this peer; if b is the
//     zero Buffer, or came from another pool or peer; or if a failed Deregister
//     left it within a device's reach.
//   - [ErrNoMemory] if b is still registered, and there is no room for the copy that
//     then takes its place.
//   - [ErrCorrupt] if debug mode finds that b was overrun.
//   - [errors.ErrUnsupported] if p is not a shared pool.
func Transfer(p Mpool, b Buffer) (Handle, error) {
	q, err := ability[SharePool](p, notShared)
	if err != nil {
		return Handle{}, err
	}
	return q.Transfer(b)
}

// Import returns a hold of the caller's own on the block that h names: the same
// memory, at the size that the sender had. It never waits for room. Free gives the
// hold up, and so does the caller's death. A transferred block is then freed, not
// returned to its sender.
//
// The errors are:
//   - [ErrStale] if a shared block was since freed by all its holders, reallocated
//     or transferred; if a transfer was already imported or has expired; or if h
//     is from another segment, even an earlier one of the same name. A late handle
//     never yields the block's next contents.
//   - [ErrInvalid] if h is the zero Handle, or could not name a block of p.
//   - [ErrCorrupt] if the segment's metadata is damaged.
//   - [errors.ErrUnsupported] if p is not a shared pool.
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

// Locate tells a program that is not a peer where to map b. That program has no
// hold, so keep b until it has finished. If the file has no name, or has lost it, the
// path is under /proc and lasts until Finalize. A pool whose memory is in no file answers
// [errors.ErrUnsupported].
func Locate(p Mpool, b Buffer) (Location, error) {
	q, err := ability[LocatePool](p, "keeps its memory in no file: use the sm component")
	if err != nil {
		return Location{}, err
	}
	return q.Locate(b)
}

// maxWrappers stops the search at a wrapper that unwraps to itself.
const maxWrappers = 100

// As returns the outermost pool that is a T, following the method Unwrap() Mpool. It
// is how a package reaches an ability of its own through wrappers.
func As[T any](p Mpool) (found T, ok bool) {
	for range maxWrappers {
		if found, ok = p.(T); ok {
			break
		}
		wrapper, wraps := p.(interface{ Unwrap() Mpool })
		if !wraps {
			break
		}
		p = wrapper.Unwrap()
	}
	return found, ok
}

var errNilPool = fmt.Errorf("%w: the pool is nil: check the error from Open", ErrInvalid)

func ability[T any](p Mpool, lack string) (T, error) {
	q, ok := As[T](p)
	switch {
	case p == nil:
		return q, errNilPool
	case !ok:
		return q, fmt.Errorf("mpool: %w: this pool %s", errors.ErrUnsupported, lack)
	}
	return q, nil
}
