package heap

import "errors"

// ErrPagesKept is a source's answer if it cannot release pages, as a Sharer cannot
// while some peer keeps them.
var ErrPagesKept = errors.New("the pages are pinned")

// ErrStillShared is Privatize's answer if the leaked buffers still reach the
// segment. The peer then stays attached, with its blocks, until the process ends.
var ErrStillShared = errors.New("the leaked buffers are still shared, so their blocks stay held until this process ends")

// Sharer is a source whose one region is a segment that other processes share.
// It is not public, since the segment's format is not other components' to keep.
type Sharer interface {
	// Segment returns all but the Memory, which the pool fills in.
	Segment() *Segment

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
