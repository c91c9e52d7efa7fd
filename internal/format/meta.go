package format

import (
	"iter"
	"unsafe"
)

// Meta is the metadata of one region, laid over memory that all its peers map.
type Meta struct {
	Dirty   Bitmap          // units in which a block may have been freed since the last sweep
	indexes [256]entryIndex // by class

	layout  layout
	Bytes   []byte
	Header  *header
	least   int      // it has at least so many units
	reserve *reserve // may be nil
	Units   []Cell   // all that it can have: see NumUnits
	Used    Bitmap   // units in spans; only their owner writes these bits
	Backed  Bitmap   // units whose pages are committed; likewise
	// Touched has the units that an earlier span may have left other than zeros; likewise.
	Touched Bitmap
	rooms   Bitmap // for each class, the heads of spans that may have a free block
	Record  []Record

	// A private heap gives the pages of entries back, and their generations with them.
	private bool
	newest  BlockWord // the latest generation of a closed block, if private
}

func section[T any](meta []byte, offset, n int) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(&meta[offset])), n)
}

// NewMeta lays meta, which is long enough, over the data that id describes.
func NewMeta(meta []byte, id Identity) *Meta {
	l := layoutOf(id.Greatest())
	r := &Meta{
		least:   id.Size >> UnitShift,
		layout:  l,
		Bytes:   meta,
		Header:  headerOf(meta),
		Units:   section[Cell](meta, l.unitWords, l.units),
		Used:    section[Cell](meta, l.used, l.bitmapCells),
		Backed:  section[Cell](meta, l.backed, l.bitmapCells),
		Touched: section[Cell](meta, l.touched, l.bitmapCells),
		Dirty:   section[Cell](meta, l.dirty, l.bitmapCells),
		rooms:   section[Cell](meta, l.room, l.bitmapCells*NumClasses),
		Record:  section[Record](meta, l.recordTable, l.records),
	}
	for c, info := range classes {
		perUnit := uint32(unsafe.Sizeof(Entry{})) << tableShift[info.table]
		r.indexes[c] = entryIndex{unsafe.Pointer(&meta[l.tables[info.table]]), perUnit, info.reciprocal}
	}
	return r
}

// entryIndex finds the entries of one class. Those of the blocks that start in a
// unit lie together, in order.
type entryIndex struct {
	table               unsafe.Pointer
	perUnit, reciprocal uint32 // bytes of the table, and see classInfo
}

// Entry returns the entry of the block at offset, which is within the region.
// It is in bounds for any class, however damaged.
func (r *Meta) Entry(c Class, offset int) *Entry {
	x, at := &r.indexes[c], uintptr(offset)
	return (*Entry)(unsafe.Add(x.table, at>>UnitShift*uintptr(x.perUnit)+at%UnitSize*uintptr(x.reciprocal)>>32*unsafe.Sizeof(Entry{})))
}

// IsDirty is Dirty.Has for the unit at offset, without the bounds check.
func (r *Meta) IsDirty(offset int) bool {
	u := uint(offset) >> UnitShift
	return (*Cell)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(r.Dirty)), u/64*8)).Load()&(1<<(u%64)) != 0
}

// Room returns the heads of the class's spans that may have a free block.
func (r *Meta) Room(c Class) Bitmap {
	n := r.layout.bitmapCells
	return r.rooms[int(c)*n:][:n]
}

func (r *Meta) Unit(u int) UnitWord { return UnitWord(r.Units[u].Load()) }

// Records returns those that have been backed.
func (r *Meta) Records() []Record {
	return r.Record[:min(max(r.Header.recordsUsed.Load(), minRecords), uint64(len(r.Record)))]
}

// Slots returns those that have been occupied.
func (r *Meta) Slots() []Slot {
	return r.Header.Slots[:min(r.Header.SlotsUsed.Load(), MaxPeers)]
}

// noteGeneration keeps Meta.newest from falling behind a closed block, even
// when generations wrap round.
func (r *Meta) noteGeneration(w BlockWord) {
	if w &^= 1<<generationShift - 1; r.private && int64(w-r.newest) > 0 {
		r.newest = w
	}
}

func (r *Meta) OfferBlock(offset int) {
	if s := r.SpanAt(offset >> UnitShift); s.Open() && !r.Room(s.Class()).Has(s.Head) {
		s.Offer()
	}
}

// NewPrivateMeta is NewMeta for a heap with one peer, over PrivateSize bytes of zeros.
func NewPrivateMeta(meta []byte, size int) *Meta {
	r := NewMeta(meta, Identity{Size: size})
	r.private = true
	r.Header.Slots[0].PID.Store(1)
	r.Header.SlotsUsed.Store(1)
	return r
}

// PrivateSize is MetadataSize for such a heap.
func PrivateSize(dataSize int) int { return layoutOf(dataSize).private }

// MarkCommitted records in a new segment's metadata that all its data is backed.
func MarkCommitted(meta []byte, id Identity) {
	r := NewMeta(meta, id)
	r.Backed.SetRange(0, r.NumUnits())
}

// EntryPages yields the whole pages that hold only entries of the units [from, to).
// They are up to a quarter of those units' size.
func (r *Meta) EntryPages(from, to, pageSize int) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for _, t := range [...]int{mediumTable, smallTable} {
			at := func(u int) int { return r.layout.tables[t] + u<<tableShift[t]*int(unsafe.Sizeof(Entry{})) }
			if first, last := (at(from)+pageSize-1)&^(pageSize-1), at(to)&^(pageSize-1); first < last && !yield(r.Bytes[first:last]) {
				return
			}
		}
	}
}

// MoreRecords commits the next records, and returns the first. It returns 0 if all are in use.
func (r *Meta) MoreRecords(have int, commit func(offset, size int) error) (int, error) {
	const size = int(unsafe.Sizeof(Record{}))
	more := min(minRecords, r.RecordLimit()-have)
	if more <= 0 {
		return 0, nil
	}
	if err := commit(r.layout.recordTable+have*size, more*size); err != nil {
		return 0, err
	}
	r.Header.recordsUsed.Raise(uint64(have + more))
	return have, nil
}
