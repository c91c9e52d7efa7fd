package segment

import (
	"errors"
	"slices"
	"sync"

	"github.com/mcapool/mcapool/internal/sys"
)

// adopting makes checking memory and sharing it one step, so that of two calls
// on the same pages one finds them shared.
var adopting sync.Mutex

// Adopt creates a segment whose data area is mem, at the same address and with
// the same contents. [Segment.Close] makes mem private again. Both copy it, so
// nobody may write to it during either, and it must stay mapped in between.
//
// mem must be whole pages of private, writable memory from outside the Go heap,
// such as mmap returns; anything else is [mpool.ErrInvalid]. Its pages are
// replaced, so a lock or a device's registration on them does not carry over.
// o.DataSize and o.Align may be left zero. An error leaves mem as it was.
func Adopt(mem []byte, o Options) (*Segment, error) {
	adopting.Lock()
	defer adopting.Unlock()
	if err := checkAdoptable(mem, o); err != nil {
		return nil, err
	}
	o.DataSize = len(mem)
	if powerOfTwo(o.Align) {
		o.Align = max(o.Align, sys.PageSize)
	}
	s, err := Create(o)
	if err != nil {
		return nil, err
	}
	if err := s.m.share(mem); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.adopted, s.data = true, slices.Clip(mem)
	return s, nil
}
