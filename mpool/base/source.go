package base

// A Source is where a pool's pages come from. Its methods may be called from
// several goroutines at once. A Source that is also an [io.Closer] is closed
// last of all by Finalize, or by a [New] that fails.
type Source interface {
	// Map returns at least size bytes of writable memory outside the Go heap,
	// starting at a multiple of align. Both are multiples of the system's page
	// size. An error that matches mpool.ErrNoMemory makes the pool ask for less,
	// or give back idle regions and ask again.
	Map(size, align int) (Region, error)

	// Unmap takes back a region. It is never called for one that holds a leaked
	// buffer, which must stay mapped even after Close.
	Unmap(Region) error
}

// A Pager is a Source whose regions cost nothing until their pages are
// committed. A pool maps such regions generously, and Trim releases pages from
// the middle of one. Any other Source must back all that Map returns.
//
// Offsets and sizes are multiples of the region's page size.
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
	Bytes    []byte
	PageSize int // 0 means the system's

	// Path and Offset say where Bytes lies in a file that other processes can
	// open, for mpool.Locate. Path is empty if there is none.
	Path   string
	Offset int64

	// Native is the Source's own, and comes back to it unchanged.
	Native any
}
