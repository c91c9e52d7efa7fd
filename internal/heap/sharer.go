package heap

import (
	"errors"

	"github.com/mcapool/mcapool/internal/pins"
)

// ErrPagesKept is a Sharer's answer to Release while some peer keeps the pages.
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

	// KeepPages stops every peer from releasing pages until the matching
	// AllowRelease, or this peer's end. Calls nest.
	pins.Keeper
}
