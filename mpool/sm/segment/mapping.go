package segment

import (
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/mcapool/mcapool/internal/sys"
)

// mapping is a process's one view of a segment, which all its Segments share.
type mapping struct {
	header
	descriptor Descriptor
	mem        []byte  // whole pages, from the header on
	file       fileKey // File only
	refs       int     // guarded by attached.mu
}

// fileKey identifies a file. No other gets the key while this one is mapped.
type fileKey struct{ device, inode uint64 }

func (m *mapping) cursor() *atomic.Uint64 { return (*atomic.Uint64)(unsafe.Pointer(&m.mem[cursorAt])) }
func (m *mapping) peers() *atomic.Uint32  { return (*atomic.Uint32)(unsafe.Pointer(&m.mem[peersAt])) }

func (m *mapping) controlArea() []byte { return slices.Clip(m.mem[headerSize:][:m.control]) }
func (m *mapping) dataArea() []byte    { return slices.Clip(m.mem[m.dataOffset():m.size()]) }

// format makes zeroed memory a segment whose one peer is its creator.
func (m *mapping) format() {
	m.put(m.mem)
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
	if cursor > uint64(m.data) {
		return 0, m.descriptor.damaged(corrupt("its header says that %d of its %d bytes are allocated", cursor, m.data))
	}
	return int(cursor), nil
}

func (m *mapping) unlink() error {
	m.peers().Or(unlinked)
	m.wake()
	return m.removeName()
}

// maxLeft bounds what a long-lived process remembers of segments that it left.
const maxLeft = 4096

// table is the segments that a process has mapped.
type table struct {
	mu       sync.Mutex
	mappings map[Descriptor]*mapping
	left     []identity // where it has been counted and may come back to, oldest first
}

var attached = table{mappings: map[Descriptor]*mapping{}}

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
	before := slices.Index(t.left, d.id)
	if err := m.join(before >= 0); err != nil {
		_ = sys.Unmap(m.mem) // the first error is the one to report
		return nil, err
	}
	if before >= 0 {
		t.left = slices.Delete(t.left, before, before+1)
	}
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
	if m.peers().Load()&unlinked == 0 {
		t.left = append(t.left[max(0, len(t.left)+1-maxLeft):], m.id)
	}
	return sys.Unmap(m.mem) // on Linux this also detaches a System V segment
}
