package format

import "unsafe"

// A segment's metadata is laid out for its greatest size, so nothing moves when it grows. What
// describes the units past its present size is all zeros, and partly not backed.

// Greatest returns the size that the segment can grow to.
func (id Identity) Greatest() int { return max(id.Size, id.MaxSize) }

// MetadataSize returns the length of the metadata, without its areas.
func (id Identity) MetadataSize() int { return layoutOf(id.Greatest()).size }

// CommitFixed calls commit for the parts of the metadata that must be backed before the heap is used at id.Size.
func (id Identity) CommitFixed(commit func(offset, size int) error) (err error) {
	const page = 4096 // parts that are closer together than this make one call
	l, units := layoutOf(id.Greatest()), id.Size>>UnitShift
	var from, to int
	add := func(offset, size int) {
		if offset >= to+page && err == nil {
			from, err = offset, commit(from, to-from)
		}
		to = offset + size
	}
	add(0, l.unitWords+8*units)
	add(l.used, l.room-l.used)
	for class := range NumClasses {
		add(l.room+8*l.bitmapCells*class, 8*bitmapCellsFor(units))
	}
	add(l.tables[largeTable], units<<tableShift[largeTable]*int(unsafe.Sizeof(Entry{})))
	add(l.senders[largeTable], units<<tableShift[largeTable]*8)
	add(l.recordTable, minRecords*int(unsafe.Sizeof(Record{})))
	if err != nil {
		return err
	}
	return commit(from, to-from)
}

// FixedMetadata returns what those parts take, in pages of the given size.
func (id Identity) FixedMetadata(pageSize int) (bytes int) {
	counted := 0
	_ = id.CommitFixed(func(offset, size int) error {
		end := (offset + size + pageSize - 1) &^ (pageSize - 1)
		bytes, counted = bytes+end-max(offset&^(pageSize-1), counted), end
		return nil
	})
	return bytes
}

// NumUnits returns the units that the region has now. It never falls. For a region that can
// grow, the caller keeps the metadata mapped.
func (r *Meta) NumUnits() int {
	if r.least == len(r.Units) {
		return r.least
	}
	units := r.Header.units(r.least, len(r.Units))
	if r.reserve != nil {
		return r.openUpTo(units)
	}
	return units
}

// The header has the present size as units, and in the high half their complement, so that
// damage cannot pass for growth.
func sizeWord(size int) uint64 { return uint64(^uint32(size>>UnitShift))<<32 | uint64(size>>UnitShift) }

// sizeIn returns 0 if the word is damaged.
func sizeIn(word uint64) int {
	if size := int(uint32(word)) << UnitShift; word == sizeWord(size) {
		return size
	}
	return 0
}

func (h *header) units(least, most int) int {
	return max(min(sizeIn(h.size.Load())>>UnitShift, most), least)
}

// Now returns id with the size that its mapped metadata has.
func (id Identity) Now(meta []byte) Identity {
	id.Size = headerOf(meta).units(id.Size>>UnitShift, id.Greatest()>>UnitShift) << UnitShift
	return id
}

// Size is NumUnits in bytes.
func (r *Meta) Size() int { return r.NumUnits() << UnitShift }

// Contains reports whether offset is below Size. The caller keeps the metadata mapped.
func (r *Meta) Contains(offset uintptr) bool {
	u := offset >> UnitShift
	return u < uintptr(r.least) || u < uintptr(r.NumUnits())
}

// MaxSize is the region's address space. Past Size even its units' words may not be backed.
func (r *Meta) MaxSize() int { return len(r.Units) << UnitShift }

// RecordLimit returns how many records the region may have at its present size.
func (r *Meta) RecordLimit() int { return recordsFor(r.Size()) }

// HasMostRecords reports whether no size would give the region more records.
func (r *Meta) HasMostRecords() bool { return r.RecordLimit() == maxRecords }

func recordsFor(dataSize int) int { return min(max(dataSize/1024, minRecords), maxRecords) }

// Grow gives the region its new size, in one step. No other peer is growing it, and the new
// part has its metadata. If backed is true it has its pages too.
func (r *Meta) Grow(size int, backed bool) {
	r.Backed.ClearRange(r.NumUnits(), len(r.Units)) // which a peer that died here may have set
	if backed {
		r.Backed.SetRange(r.NumUnits(), size>>UnitShift)
	}
	r.Header.size.Store(sizeWord(size))
}
