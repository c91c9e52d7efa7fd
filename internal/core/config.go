package core

import (
	"errors"

	"github.com/mcapool/mcapool/internal/numa"
	"github.com/mcapool/mcapool/internal/pins"
	"github.com/mcapool/mcapool/mpool"
)

// Config is what package base has made of a source and its options. All of it is valid.
type Config struct {
	// Source is the component's own value, which may be a SharedSource or Divisible.
	Source any
	Map    func(size, align int) (Region, error)
	Unmap  func(Region) error
	// Commit and Release are nil if the source backs all that it maps.
	Commit, Release func(r Region, offset, size int) error
	// ZeroPages says that new pages and released ones read as zeros. A SharedSource's are
	// new when the segment is created, not when a later peer maps it.
	ZeroPages bool
	// SourceCopy is nil unless the memory is opaque: see opaque.go.
	SourceCopy func(dst, src []byte) error

	Limits    Limits
	PageSize  int
	Placement numa.Placement

	// Registrar is the value that Pin pins with.
	Registrar      any
	Pin            pins.Pinner
	Mlocks         bool // Pin is mlock
	CloseRegistrar bool
	CacheLimits    pins.Limits

	// The pool's own memory is pinned with these rights: by Pin if PinAll is set, or
	// else by External if there is one.
	Access   mpool.Access
	PinAll   bool
	External pins.ExternalPinner
}

// Region mirrors base.Region.
type Region struct {
	Bytes  []byte
	Path   string
	Offset int64
	Native any
}

// Limits says how much a pool may hold.
type Limits struct {
	Capacity  int    // a multiple of 64 KiB and of the page size, or 0 for no limit
	Parameter string // what the user changes to get more, for messages
}

// Paged reports whether a heap can commit and release parts of a region. A pinned
// region is backed whole.
func (c *Config) Paged() bool { return c.Commit != nil && !c.PinAll }

// ErrPagesKept is a source's answer if it cannot release pages, as a SharedSource cannot
// while some peer keeps them.
var ErrPagesKept = errors.New("the pages are pinned")

// ErrStillShared is Privatize's answer if the leaked buffers still reach the
// segment. The peer then stays attached, with its blocks, until the process ends.
var ErrStillShared = errors.New("the leaked buffers are still shared, so their blocks stay held until this process ends")

// A SharedSource is a source whose one region is a segment that other processes share.
// It is not public, since the segment's format is not other components' to keep.
type SharedSource interface {
	// Path returns the region's file now, which may lose its name at any time.
	Path() (string, error)

	// Privatize puts private pages in place of the data, keeping the contents of
	// the leaked buffers.
	Privatize(leaked [][]byte) error

	// Linger is called at Finalize, and keeps the peer's locks until Close, which
	// may come later or never.
	Linger()

	// KeepPages stops every peer from releasing pages until the matching
	// AllowRelease, or this peer's end. Calls nest.
	KeepPages() error
	AllowRelease() error
}

// Divisible is a source whose regions are plain mappings, of which the pool may unmap
// any pages with sys.Unmap. It is not public: other sources get each region back whole.
type Divisible interface {
	// DiscardPart gives up the pages of a part that the pool will not use again.
	DiscardPart(Part) error
}

// Part is some whole pages of a region.
type Part []byte
