package format

import "unsafe"

// An Area is a part of the metadata file that is added when it is first needed, and backed on demand.
type Area interface {
	// Base returns its address.
	Base() uintptr
	// CommitAll calls commit for all that counts as backed, beyond the fixed part.
	CommitAll(commit func(offset, size int) error) error
}

// Areas are those of one segment. Each is nil unless the segment has it.
type Areas struct {
	Queues *QueueArea
	Names  *NameArea
}

// The offsets of header.Queues and header.Names.
const (
	QueuesFlagAt = int(unsafe.Offsetof(header{}.Queues))
	NamesFlagAt  = int(unsafe.Offsetof(header{}.Names))
)

// Extent returns where in an area the given elements of one of its tables lie.
func Extent[T any](a Area, elements []T) (offset, size int) {
	first := unsafe.SliceData(elements)
	return int(uintptr(unsafe.Pointer(first)) - a.Base()), len(elements) * int(unsafe.Sizeof(*first))
}
