package format

import (
	"iter"
	"unsafe"
)

// CommitMeta calls commit for what peers touch in the metadata, beyond its fixed
// part, without committing it first.
func (v View) CommitMeta(commit func(offset, size int) error) error {
	if err := commit(v.r.layout.recordTable, len(v.r.Records())*int(unsafe.Sizeof(Record{}))); err != nil {
		return err
	}
	for s := range v.r.BlockSpans() {
		if err := s.CommitTables(s.Class(), commit); err != nil {
			return err
		}
	}
	return nil
}

// BackedData yields the offset and size of each run of data that counts as backed.
func (v View) BackedData() iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		backed, end := v.r.Backed, v.r.NumUnits()
		for from := backed.NextSet(0, end); from < end; {
			to := backed.NextClear(from+1, end)
			if !yield(from<<UnitShift, (to-from)<<UnitShift) {
				return
			}
			from = backed.NextSet(to, end)
		}
	}
}
