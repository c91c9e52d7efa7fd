package heap

import (
	"sync/atomic"
	"unsafe"

	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
)

// Memory is the data of one region.
type Memory struct {
	Data     []byte // starts at a multiple of MaxAlign
	PageSize int
	Keys     *raw.Keys    // nil unless pinned
	Lost     *atomic.Bool // nil unless another process holds the pin: see lost.go
	Offset   int64        // in the file that holds Data, if any

	// Paged says that pages can be committed and released in part. Otherwise all
	// are backed until the region is unmapped.
	Paged bool

	Backing Backing
}

// Backing is what a heap asks of the owner of a region's pages. Offsets and
// sizes are multiples of the page size.
type Backing interface {
	Commit(offset, size int) error
	// Release reports false if the pages must stay because somebody pins them.
	Release(offset, size int) (bool, error)
	// Registered reports whether a caller's registration has the region's keys.
	Registered() bool
	// Path returns the file that holds the region, or ErrNoFile.
	Path() (string, error)
	Unmap() error
	// Abandon is Unmap for a region that may have pinned blocks, or leaked
	// buffers, which must stay writable.
	Abandon(leaked [][]byte) error
}

// region is this process's view of one region and its metadata.
type region struct {
	raw.Origin // first, so that a Buffer's origin leads here
	base       unsafe.Pointer
	dirty      bitmap          // units in which a block may have been freed since the last sweep
	indexes    [256]entryIndex // by class

	Memory
	layout layout
	meta   []byte
	header *header
	units  []cell
	used   bitmap // units in spans; only their owner writes these bits
	backed bitmap // units whose pages are committed; likewise
	rooms  bitmap
	record []record

	// What this process remembers of its searches.
	offersSeen [numClasses]atomic.Uint64 // header.offers when the room bitmap was last found empty
	lastOffer  [numClasses]atomic.Int32
	searches   [numTerms][maxSmallSpan + 1]search // under Heap.mu
	idle       bitmap                             // likewise, and only if private: see decay.go
	newest     blockWord                          // likewise: the latest generation of a closed block
}

func section[T any](meta []byte, offset, n int) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(&meta[offset])), n)
}

// newRegion lays meta, which is long enough, over size bytes of data.
func newRegion(meta []byte, size int) *region {
	l := layoutOf(size)
	r := &region{
		layout: l,
		meta:   meta,
		header: headerOf(meta),
		units:  section[cell](meta, l.unitWords, l.units),
		used:   section[cell](meta, l.used, l.bitmapCells),
		backed: section[cell](meta, l.backed, l.bitmapCells),
		dirty:  section[cell](meta, l.dirty, l.bitmapCells),
		rooms:  section[cell](meta, l.room, l.bitmapCells*numClasses),
		record: section[record](meta, l.recordTable, l.records),
	}
	for c, info := range classes {
		perUnit := uint32(unsafe.Sizeof(entry{})) << tableShift[info.table]
		r.indexes[c] = entryIndex{unsafe.Pointer(&meta[l.tables[info.table]]), perUnit, info.reciprocal}
	}
	return r
}

func (r *region) bind(h *Heap, m Memory) {
	r.Memory = m
	r.base = unsafe.Pointer(unsafe.SliceData(m.Data))
	r.Origin.Keys.Store(m.Keys)
	r.Own(h.owner())
	proc.Releasing(unsafe.Pointer(r))
}

func regionOf(b raw.Buffer) *region { return (*region)(unsafe.Pointer(b.Origin)) }

// regionAt returns the region that has addr, or nil, and the offset there.
func (h *Heap) regionAt(addr uintptr) (*region, int) {
	for _, r := range h.allRegions() {
		if offset := addr - uintptr(r.base); offset < uintptr(r.size()) {
			return r, int(offset)
		}
	}
	return nil, 0
}

func (r *region) size() int { return len(r.units) << unitShift }

func (r *region) offset(data unsafe.Pointer) int { return int(uintptr(data) - uintptr(r.base)) }

// entryIndex finds the entries of one class. Those of the blocks that start in a
// unit lie together, in order.
type entryIndex struct {
	table               unsafe.Pointer
	perUnit, reciprocal uint32 // bytes of the table, and see classInfo
}

// entry returns the entry of the block at offset, which is within the region.
// It is in bounds for any class, however damaged.
func (r *region) entry(c class, offset int) *entry {
	x, at := &r.indexes[c], uintptr(offset)
	return (*entry)(unsafe.Add(x.table, at>>unitShift*uintptr(x.perUnit)+at%UnitSize*uintptr(x.reciprocal)>>32*unsafe.Sizeof(entry{})))
}

// isDirty is dirty.has for the unit at offset, without the bounds check.
func (r *region) isDirty(offset int) bool {
	u := uint(offset) >> unitShift
	return (*cell)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(r.dirty)), u/64*8)).load()&(1<<(u%64)) != 0
}

func (r *region) buffer(offset, size int, w blockWord) raw.Buffer {
	return raw.Buffer{Data: unsafe.Add(r.base, offset), Size: size, Origin: &r.Origin, Word: uint64(w)}
}

// room returns the heads of the class's spans that may have a free block.
func (r *region) room(c class) bitmap {
	n := r.layout.bitmapCells
	return r.rooms[int(c)*n:][:n]
}

func (r *region) unit(u int) unitWord { return unitWord(r.units[u].load()) }

// records returns those that have been backed.
func (r *region) records() []record {
	return r.record[:min(max(r.header.recordsUsed.load(), minRecords), uint64(len(r.record)))]
}

// slots returns those that have been occupied.
func (r *region) slots() []slot {
	return r.header.slots[:min(r.header.slotsUsed.load(), MaxPeers)]
}
