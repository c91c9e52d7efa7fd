package format

import "unsafe"

// A segment's metadata is laid out for its greatest size, so nothing moves when it grows. What
// describes the units past its present size is all zeros, and partly not backed.

// Greatest returns the size that the segment can grow to.
func (id Identity) Greatest() int { return max(id.Size, id.MaxSize) }

// MetadataSize returns the length of the metadata, without its areas.
func (id Identity) MetadataSize() int { return layoutOf(id.Greatest()).size }

// CommitFixed calls commit for the parts of the metadata that must be backed before the heap is used at id.Size.
func (id Identity) CommitFixed(commit func(offset, size int) error) error {
	l, entries := layoutOf(id.Greatest()), id.Size>>UnitShift<<tableShift[largeTable]
	err := commit(0, l.tables[largeTable]+entries*int(unsafe.Sizeof(Entry{})))
	if err == nil {
		err = commit(l.senders[largeTable], entries*8)
	}
	if err == nil {
		err = commit(l.recordTable, minRecords*int(unsafe.Sizeof(Record{})))
	}
	return err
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
	return r.Header.units(r.least, len(r.Units))
}

func (h *header) units(least, most int) int {
	return max(int(min(h.size.Load()>>UnitShift, uint64(most))), least)
}

// Now returns id with the size that its mapped metadata has.
func (id Identity) Now(meta []byte) Identity {
	id.Size = headerOf(meta).units(id.Size>>UnitShift, id.Greatest()>>UnitShift) << UnitShift
	return id
}

// Size is NumUnits in bytes.
func (r *Meta) Size() int { return r.NumUnits() << UnitShift }

// MaxSize is the region's address space. Its units have their words, but no entries past Size.
func (r *Meta) MaxSize() int { return len(r.Units) << UnitShift }

// RecordLimit returns how many records the region may have at its present size.
func (r *Meta) RecordLimit() int { return recordsFor(r.Size()) }

func recordsFor(dataSize int) int { return min(max(dataSize/1024, minRecords), maxRecords) }

// Grow gives the region its new size, in one step. No other peer is growing it, and the new
// part has its metadata. If backed is true it has its pages too.
func (r *Meta) Grow(size int, backed bool) {
	r.Backed.ClearRange(r.NumUnits(), len(r.Units)) // which a peer that died here may have set
	if backed {
		r.Backed.SetRange(r.NumUnits(), size>>UnitShift)
	}
	r.Header.size.Store(uint64(size))
}
