package heap

import (
	"iter"
	"unsafe"
)

// BackedMeta yields the offset and size of what peers touch in the metadata,
// beyond its fixed part, without committing it first.
func (v View) BackedMeta() iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		if !yield(v.r.layout.recordTable, len(v.r.records())*int(unsafe.Sizeof(record{}))) {
			return
		}
		for s := range v.r.spans() {
			if s.cut() && classes[s.class()].table != largeTable && !yield(s.entryBytes(s.class())) {
				return
			}
		}
	}
}

// BackedData is the same for the data.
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
