package segment

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/rawfile"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// Segment is one reference to a shared segment, from Create, Adopt or Attach.
// Its methods are safe from any goroutine. It holds no file descriptor.
type Segment struct {
	descriptor Descriptor
	creator    bool
	adopted    bool // data is the caller's own memory

	mu   sync.RWMutex // held for reading while the mapping is in use
	m    *mapping     // nil once closed
	data []byte
}

// Create makes a segment of zeros and attaches to it. A name that is taken is
// [mpool.ErrInvalid] and [fs.ErrExist].
//
// A file's pages are set aside at once, so a full file system is
// [mpool.ErrNoMemory] here and no SIGBUS later. Before it refuses, Create removes
// this user's segments in the directory that have no Name and no living peer.
func Create(o Options) (*Segment, error) {
	o, err := o.withDefaults()
	if err != nil {
		return nil, err
	}
	m := &mapping{Header: rawfile.Header{Version: rawfile.Version, Control: o.ControlSize, Data: o.DataSize, Align: o.Align}}
	_, _ = rand.Read(m.ID[:]) // documented never to fail
	m.descriptor = Descriptor{version: rawfile.Version, id: m.ID, backing: o.Backing, mode: o.Mode, owner: uint32(os.Geteuid()), size: m.Size()}
	if err := m.create(o); err != nil {
		return nil, err
	}
	attached.add(m)
	return &Segment{descriptor: m.descriptor, creator: true, m: m, data: m.dataArea()}, nil
}

// Attach maps the segment that d describes. If this process has it mapped, even
// after it was unlinked, the result is another reference to the same memory.
//
// A segment that is gone, unlinked or replaced is [mpool.ErrStale], and a damaged
// one is [mpool.ErrCorrupt]. A symbolic link, a file that belongs to neither the
// creator nor this user, or a segment that is more open than [Descriptor.Mode], is
// [mpool.ErrInvalid].
func Attach(d Descriptor) (*Segment, error) {
	if d == (Descriptor{}) {
		return nil, invalid("Attach was given the zero Descriptor: use one from Segment.Descriptor or ParseDescriptor")
	}
	m, err := attached.acquire(d)
	if err != nil {
		return nil, err
	}
	return &Segment{descriptor: d, m: m, data: m.dataArea()}, nil
}

// Descriptor returns what a peer needs to attach.
func (s *Segment) Descriptor() Descriptor { return s.descriptor }

// Control returns the control area, or nil after Close.
func (s *Segment) Control() []byte {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.m == nil {
		return nil
	}
	return s.m.controlArea()
}

// Data returns the data area, or nil after Close.
func (s *Segment) Data() []byte {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.data
}

// Alloc takes the next size bytes of the data area, which no call in any process
// gets again. It returns them, and their offset in Data for peers to use. align
// is a power of two up to the segment's alignment, and 0 means 64.
//
// A request that does not fit takes nothing. It is [mpool.ErrTooLarge] if it
// exceeds the whole area, and otherwise [mpool.ErrNoMemory].
func (s *Segment) Alloc(size, align int) (mem []byte, offset int, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	m, align := s.m, cmp.Or(align, rawfile.MinAlign)
	switch {
	case m == nil:
		return nil, 0, s.closed()
	case size < 0:
		return nil, 0, invalid("Alloc of %d bytes: a size cannot be negative", size)
	case !powerOfTwo(align) || align > m.Align:
		return nil, 0, invalid("Alloc at alignment %d: use a power of two up to the segment's Align, which is %d", align, m.Align)
	case size > m.Data:
		return nil, 0, fmt.Errorf("%w: Alloc of %s from %s, whose DataSize is %s",
			mpool.ErrTooLarge, quantity.Bytes(size), s.descriptor.place(), quantity.Bytes(m.Data))
	case size == 0:
		return nil, 0, nil
	}
	for {
		used, err := m.allocated()
		if err != nil {
			return nil, 0, err
		}
		start := sys.RoundUp(used, align)
		end := start + size
		if end > m.Data {
			return nil, 0, fmt.Errorf("%w: Alloc of %s at alignment %d from %s, which has %s left of %s: create it with a larger DataSize",
				mpool.ErrNoMemory, quantity.Bytes(size), align, s.descriptor.place(), quantity.Bytes(m.Data-used), quantity.Bytes(m.Data))
		}
		if m.cursor().CompareAndSwap(uint64(used), uint64(end)) {
			return s.data[start:end:end], start, nil
		}
	}
}

// Unlink shuts out the processes that have not attached, and removes the file.
// Those that have attached keep the memory. Any of them may call it, any number
// of times; a later segment of the same name is left alone.
func (s *Segment) Unlink() error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.m == nil {
		return s.closed()
	}
	return s.m.unlink()
}

// Close gives up this reference; the slices that it returned must not be used
// again. The process's last reference unmaps the segment. Closing the Segment
// that Create or Adopt returned also unlinks it. A second Close does nothing.
//
// Adopted memory stays usable, and turns private with the contents that it has.
// If there is no room for that copy, Close fails with [mpool.ErrNoMemory], the
// memory stays shared, and Close may be called again.
func (s *Segment) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.m == nil {
		return nil
	}
	var err error
	if s.creator {
		err = s.m.unlink()
	}
	if s.adopted {
		copyErr := s.m.unshare(s.data)
		if err = errors.Join(err, copyErr); errors.Is(copyErr, mpool.ErrNoMemory) {
			return err
		}
	}
	m := s.m
	s.m, s.data = nil, nil
	m.wake()
	return errors.Join(err, attached.release(m))
}

func (s *Segment) closed() error {
	return fmt.Errorf("%w: this reference to %s was closed", mpool.ErrClosed, s.descriptor.place())
}
