package base

import "time"

// A Source is where a pool's pages come from. Its methods may be called from
// several goroutines at once. A Source that is also an [io.Closer] is closed
// last of all by Finalize, or by a [New] that fails. If another pool's registration
// reaches its memory at Finalize, the last calls wait for the end of that.
type Source interface {
	// Map returns at least size bytes outside the Go heap, writable unless Spec.Opaque is set,
	// starting at a multiple of align. Both are multiples of Spec.PageSize.
	// An error that matches mpool.ErrNoMemory, ENOMEM, ENOSPC or EDQUOT makes the
	// pool ask for less, or give back idle regions and ask again.
	Map(size, align int) (Region, error)

	// Unmap takes back a region. It is never called for one that holds a leaked
	// buffer, which must stay mapped even after Close. A [Pager] is asked to release
	// the region's other pages.
	Unmap(Region) error
}

// A Pager is a Source whose regions cost nothing until their pages are
// committed. A pool maps such regions generously, and Trim releases pages from
// the middle of one. Any other Source must back all that Map returns.
//
// Offsets and sizes are multiples of Spec.PageSize.
type Pager interface {
	Source

	// Commit makes sure that touching the range cannot fault. It keeps the
	// contents of pages that are committed already.
	Commit(r Region, offset, size int) error

	// Release returns the range's pages to the system and leaves it mapped.
	Release(r Region, offset, size int) error
}

// A Region is one mapping from a [Source].
type Region struct {
	Bytes []byte

	// Path and Offset say where Bytes lies in a file that other processes can
	// open, for mpool.Locate. Path is empty if there is none.
	Path   string
	Offset int64

	// Native is the Source's own, and comes back to it unchanged.
	Native any
}

// Spec is what a pool must know about its [Source] before it maps anything.
type Spec struct {
	// Size caps the data that the pool holds. It is rounded up to a multiple of
	// 64 KiB and of PageSize. 0 means no limit.
	Size int

	// SizeParameter names what a user changes to get more, such as "anon.size".
	SizeParameter string

	// PageSize is a power of two, or 0 for the system's page size.
	PageSize int

	// ZeroPages promises that the pages of a new region read as zeros, and so do those
	// that a [Pager] has released without an error. mpool.AllocZeroed then leaves them untouched.
	ZeroPages bool

	// ReleaseAfter has a [Pager]'s pages released once they have been unused for
	// that long, unless they are few. With 0, or for a Source that is not a Pager,
	// only Trim gives memory back.
	ReleaseAfter time.Duration

	// Opaque, if set, says that the CPU cannot touch the memory, as with a GPU's. The pool
	// then reaches it only through this Copier, and refuses [NUMA] placement and [Mlock].
	Opaque Copier
}

// A Copier reaches memory that the CPU cannot touch: see [Spec.Opaque].
type Copier interface {
	// Copy returns once dst holds the bytes of src. Each lies in one of the source's regions or
	// in ordinary memory. They have one length, which is not 0, and do not overlap. Copy may be
	// called from several goroutines at once, until Finalize, and must not call the pool.
	Copy(dst, src []byte) error
}
