package heap

import (
	"iter"
	"unsafe"
)

// CommitMeta calls commit for what peers touch in the metadata, beyond its fixed
// part, without committing it first.
func (v View) CommitMeta(commit func(offset, size int) error) error {
	if err := commit(v.r.layout.recordTable, len(v.r.records())*int(unsafe.Sizeof(record{}))); err != nil {
		return err
	}
	for s := range v.r.spans() {
		if !s.cut() {
			continue
		}
		if err := s.commitTables(s.class(), commit); err != nil {
			return err
		}
	}
	return nil
}

// BackedData yields the offset and size of each run of data that counts as backed.
func (v View) BackedData() iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		backed, end := v.r.backed, len(v.r.units)
		for from := backed.nextSet(0, end); from < end; {
			to := backed.nextClear(from+1, end)
			if !yield(from<<unitShift, (to-from)<<unitShift) {
				return
			}
			from = backed.nextSet(to, end)
		}
	}
}
