package plugin

import (
	"os"

	"github.com/mcapool/mcapool/config/param"
)

// A Plugin is what an executable tells [Serve] about itself.
type Plugin struct {
	// Name is the NAME of the executable mpool-plugin-NAME: lower-case letters,
	// digits, "_" and "-".
	Name string
	Help string
	// Priority is the default of the parameter NAME.priority.
	Priority int
	// Params have names that begin with Name and a dot. The host checks their values;
	// one too old to know a Type leaves that to Serve.
	Params []param.Param
	// Available says why the plugin cannot run here. Nil means it always can.
	Available func(param.Values) error
	// Open makes the provider of one pool, and is called at most once in a process.
	// An error that matches mpool.ErrUnavailable lets the host's next candidate try.
	Open func(param.Values) (Provider, error)
}

// A Provider supplies regions of files. Its methods may be called from several
// goroutines at once. An error keeps its text on the way to the host, and its
// match with [errors.ErrUnsupported] or one of mpool's errors other than
// ErrClosed and ErrLeak; any other becomes mpool.ErrUnavailable.
//
// A Provider may have these abilities too:
//
//   - With the method PageSize() int, a power of two, it is asked only for
//     multiples of that size, as hugetlbfs needs.
//   - With the method Capacity() (bytes int, parameter string), the host keeps the
//     pool within that many bytes, rounded down to a multiple of 64 KiB and of the
//     page size, even across restarts. A larger buffer is mpool.ErrTooLarge, and
//     the message names the parameter. 0 means no limit.
//   - If it is a base.Registrar, it pins all that the pool allocates, unless the
//     host has a registrar of its own. Pin is given the plugin's own mapping of a
//     region. LKey and RKey reach the host; Native does not.
//   - If it is an [io.Closer], it is closed when the pool is finalized or the host dies.
//
// The host punches holes in a region that has leaked buffers, around those buffers.
// Regions that were never unmapped may still be in use after Close, and after the
// plugin is killed and started again. Their files may be closed and unlinked, but
// never truncated, written or handed out again.
type Provider interface {
	// Map returns size bytes, a multiple of the page size, that overlap no other
	// live region. An error that matches mpool.ErrNoMemory, ENOMEM, ENOSPC, EDQUOT or
	// EFBIG makes the pool ask for less, or give back idle regions and ask again.
	Map(size int) (Region, error)

	// Unmap takes back a region that the host no longer maps.
	Unmap(Region) error
}

// A Region is part of a file.
type Region struct {
	// File is a regular file or a memfd, open for reading and writing, that reaches
	// at least to the region's end. It stays the provider's to close, in Unmap.
	//
	// The host backs the range with fallocate. It seals a memfd against shrinking,
	// and refuses one made without MFD_ALLOW_SEALING. Any other file must not be
	// writable by group or others, since truncating it would crash the host.
	File *os.File

	// Offset is a multiple of the page size.
	Offset int64

	// Size is what Map was asked for. Serve fills it in, for Unmap.
	Size int
}

// Serve answers the host that started this process, and returns nil once the
// pool is finalized or the host is dead; main should then return. It fails if p
// is malformed, or if no host started the process.
//
// Each line written to standard error or output becomes a record of the host's
// logger.
func Serve(p Plugin) error { return serve(p) }
