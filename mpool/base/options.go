package base

import "github.com/mcapool/mcapool/mpool"

// An Allocator is a way to cut a source's pages into buffers.
type Allocator string

const (
	// Bucket cuts large regions into size classes and keeps what is freed.
	Bucket Allocator = "bucket"
	// Direct maps a region for each buffer and unmaps it at Free. A shared pool
	// cannot use it.
	Direct Allocator = "direct"
)

// Options are the choices that every pool has, whatever its source.
type Options struct {
	// Allocator is Bucket if empty.
	Allocator Allocator

	// Registrar, if set, pins all that the pool allocates and serves Register.
	// Otherwise allocations are not pinned and Register uses [Mlock].
	Registrar Registrar

	// CloseRegistrar gives the pool a Registrar that is an [io.Closer] to own:
	// Finalize closes it after the last unpin. If no pool comes of the options,
	// closing it remains the caller's job.
	CloseRegistrar bool

	// UnpinOnFree has a pool that pins use the Direct allocator, so that Alloc pins
	// and Free unpins. Such a pool cannot be shared, and its Allocator must not be
	// Bucket. To a pool that pins nothing it makes no difference.
	UnpinOnFree bool

	// Access is the rights to allocated memory, beyond mpool.LocalWrite.
	Access mpool.Access

	// CacheSize and CacheCount limit the bytes and the number of pins within the
	// ranges given to mpool.Cache. Idle pins are evicted to meet them, least
	// recently used first. 0 means no limit.
	CacheSize, CacheCount int

	// Quota, if it is not 0, limits the bytes that this peer has allocated and not yet freed or
	// sent, as a budget of package mpool/budget named "quota" would.
	Quota int

	// NUMA places the pages on nodes, before they are committed or pinned.
	NUMA NUMA

	// Debug records where each buffer was allocated, for the report of
	// mpool.ErrLeak, and reports overruns and writes after free as mpool.ErrCorrupt.
	// It makes the pool much slower.
	Debug bool

	// DebugProfile names a file in which to keep a pprof profile of the live
	// buffers, with %p for the process ID, %h for the host name and %r for a random tag
	// of the process. It implies Debug. If the file cannot be written the pool works
	// on: see mpool.Stats.ProfileFailing.
	DebugProfile string
}
