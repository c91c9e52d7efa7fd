// Package mpool is the contract between a program and its memory pools.
//
// A program gets an [Mpool] from the registry package, which lets a config file
// choose it, or straight from a component such as mpool/anon or mpool/sm. All
// pools keep the same rules:
//
//   - Every method is safe from any goroutine.
//   - Misuse returns an error and changes nothing. Errors match this package's
//     Err values with [errors.Is].
//   - What the configuration asks for is given or refused, never replaced.
//   - After Finalize, every other method fails with [ErrClosed].
//
// Pool memory lies outside the Go heap. The garbage collector neither frees nor
// scans it, so it must not hold Go pointers.
//
// # Abilities
//
// What only some pools can do is a function that takes the pool, such as [StatsOf],
// [AllocContext] or [Share]. A pool that cannot answers [errors.ErrUnsupported]. The
// interface beside each function, such as [StatsPool], is for those who implement it.
//
// # Wrapping a pool
//
// To count, trace or log holds, use [Observe]. A wrapper of your own keeps its pool's
// abilities if it has the method Unwrap() Mpool, but it does not see the calls for
// which it has no method: [AllocContext] and [Import] then begin holds, and [Transfer]
// ends them, without a call of its Alloc or Free. [AllocZeroed] and [FreeSlice] always
// go through the wrapper.
//
// # Shared pools
//
// A shared pool's memory is a segment, and each open pool on it, in any process, is
// a peer. A block is a piece of a pool's memory, and a [Buffer] is one peer's hold on
// a block. The holds of a peer that dies end by themselves.
//
// Package mpool/queue passes blocks between peers, and mpool/store keeps them under
// names. With a transport of your own, use a [Handle]: get one from [Share] or
// [Transfer], send it any way you like, and [Import] it there.
package mpool

// Mpool is a pool of memory. Abilities that only some pools have are reached
// through functions such as [Share] and [Trim].
type Mpool interface {
	// Alloc returns a buffer of size bytes, with unspecified contents, at a
	// multiple of align. Align is a power of two up to 2 MiB, or 0 for 64. A
	// size of 0 yields the zero Buffer. It does not wait for room: the error is
	// [ErrNoMemory] if there is none now, [ErrTooLarge] if there never can be,
	// and [ErrInvalid] for a negative size or another alignment.
	Alloc(size, align int) (Buffer, error)

	// Realloc resizes b, keeping its contents and alignment. It may move the
	// buffer, also to give back the room of one that shrinks, which never fails
	// for lack of room. It needs the only hold on b, and makes b and its handles stale.
	// After an error b is as it was. The zero Buffer is allocated afresh, and a
	// size of 0 frees b and yields the zero Buffer. Its errors are those of Alloc
	// and Free, and [ErrInvalid] if the block has another hold. A registration
	// does not follow the buffer: it keeps the old block, as after Free.
	Realloc(b Buffer, size int) (Buffer, error)

	// Free gives up the hold that b stands for. The memory returns to the pool
	// with its last hold, or if Register has pinned some of it, with the last
	// Deregister after that. Freeing the zero Buffer does nothing. A hold that has
	// ended is [ErrStale], and another pool's or peer's is [ErrInvalid].
	Free(b Buffer) error

	// Register pins mem, which may be any memory of the caller's, until
	// Deregister. A pool without a registrar uses mlock: its keys are zero and
	// remote access is [errors.ErrUnsupported]. A new pin of pool memory that is
	// in no buffer of the caller's is [ErrStale].
	Register(mem []byte, access Access) (Registration, error)

	// Deregister ends a registration that Register returned. A second call is
	// [ErrStale].
	Deregister(r Registration) error

	// Finalize releases everything, and does nothing the second time. Buffers
	// that are still held are reported as [ErrLeak]. They stay writable, as
	// memory that belongs to no pool and that no other process sees. Their pages
	// are never given back, and nor is a block that could not be unpinned.
	Finalize() error
}
