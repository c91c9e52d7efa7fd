package segment

import (
	"io/fs"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/mcapool/mcapool/internal/rawfile"
	"github.com/mcapool/mcapool/internal/sys"
)

// mapping is a process's one view of a segment, which all its Segments share.
type mapping struct {
	rawfile.Header
	descriptor Descriptor
	mem        []byte      // whole pages, from the header on
	file       fs.FileInfo // File only
	refs       int         // guarded by attached.mu
}

// unlinked shares a word with the count of peers, so that a process is either
// counted before the unlinking or refused after it.
const unlinked = 1 << 31

func (m *mapping) cursor() *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer(&m.mem[rawfile.CursorAt]))
}
func (m *mapping) peers() *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&m.mem[rawfile.PeersAt]))
}

func (m *mapping) controlArea() []byte { return slices.Clip(m.mem[rawfile.HeaderSize:][:m.Control]) }
func (m *mapping) dataArea() []byte    { return slices.Clip(m.mem[m.DataOffset():m.Size()]) }

// format makes zeroed memory a segment whose one peer is its creator.
func (m *mapping) format() {
	m.Put(m.mem)
	m.peers().Store(1)
}

// join counts this process as a peer, unless it has been counted before.
func (m *mapping) join(again bool) error {
	if _, err := m.allocated(); err != nil {
		return err
	}
	for {
		peers := m.peers().Load()
		switch {
		case peers&unlinked != 0:
			return m.descriptor.stale("has been unlinked")
		case again || peers == unlinked-1:
			return nil
		case m.peers().CompareAndSwap(peers, peers+1):
			m.wake()
			return nil
		}
	}
}

// allocated returns how much of the data area has been handed out.
func (m *mapping) allocated() (int, error) {
	cursor := m.cursor().Load()
	if cursor > uint64(m.Data) {
		return 0, m.descriptor.damaged(rawfile.Corrupt("its header says that %d of its %d bytes are allocated", cursor, m.Data))
	}
	return int(cursor), nil
}

func (m *mapping) unlink() error {
	m.peers().Or(unlinked)
	m.wake()
	return m.removeName()
}

// location is where a segment is. It holds one at a time.
type location struct {
	path  string
	shmID int
}

func (d Descriptor) location() location { return location{d.path, d.shmID} }

// table is the segments that a process has mapped.
type table struct {
	mu       sync.Mutex
	mappings map[Descriptor]*mapping
	left     map[location]rawfile.ID // closed segments that have already counted this process as a peer
	pruneAt  int                     // the length of left at which to forget the segments that are gone
}

var attached = table{mappings: map[Descriptor]*mapping{}, left: map[location]rawfile.ID{}}

// add enters a new segment, with one reference.
func (t *table) add(m *mapping) {
	t.mu.Lock()
	defer t.mu.Unlock()
	m.refs = 1
	t.mappings[m.descriptor] = m
}

// acquire takes a reference to d's mapping, which it makes if there is none.
func (t *table) acquire(d Descriptor) (*mapping, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if m := t.mappings[d]; m != nil {
		m.refs++
		return m, nil
	}
	m, err := open(d)
	if err != nil {
		return nil, err
	}
	id, known := t.left[d.location()]
	if err := m.join(known && id == d.id); err != nil {
		_ = sys.Unmap(m.mem) // the first error is the one to report
		return nil, err
	}
	delete(t.left, d.location())
	m.refs = 1
	t.mappings[d] = m
	return m, nil
}

// release drops a reference, and the mapping with the last one.
func (t *table) release(m *mapping) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if m.refs--; m.refs > 0 {
		return nil
	}
	delete(t.mappings, m.descriptor)
	if m.peers().Load()&unlinked == 0 && !m.lostName() {
		t.remember(m.descriptor)
	}
	return sys.Unmap(m.mem) // on Linux this also detaches a System V segment
}

// remember notes that this process has been counted in d's segment. Pruning only
// when the map has doubled keeps the amortized cost constant.
func (t *table) remember(d Descriptor) {
	if len(t.left) >= t.pruneAt {
		maps.DeleteFunc(t.left, func(l location, _ rawfile.ID) bool { return l.empty() })
		t.pruneAt = 2 * len(t.left)
	}
	t.left[d.location()] = d.id
}
