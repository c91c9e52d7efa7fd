package format

import (
	"sync/atomic"
	"unsafe"
)

// The tables of small blocks are most of the metadata, and mlockall(MCL_CURRENT) would back them for
// every unit that the segment could ever have. It passes over pages that cannot be accessed, so a peer
// keeps those past the present size that way. NumUnits opens them before it tells of more units.

type reserve struct {
	open          atomic.Int64 // the units whose tables are accessible
	pageSize      int
	setAccessible func(mem []byte, accessible bool) error
}

// Reserve closes the tables past the least size. It comes before any other use of r.
func (r *Meta) Reserve(pageSize int, setAccessible func(mem []byte, accessible bool) error) {
	if r.least < len(r.Units) {
		r.reserve = &reserve{pageSize: pageSize, setAccessible: setAccessible}
		r.reserve.open.Store(int64(r.least))
		_ = r.setAccessible(r.least, len(r.Units), false) // what stays open does no harm
	}
}

// openUpTo returns units, or fewer if their tables cannot be opened.
func (r *Meta) openUpTo(units int) int {
	for {
		open := r.reserve.open.Load()
		if int64(units) <= open || r.setAccessible(int(open), units, true) != nil {
			return int(open)
		}
		r.reserve.open.CompareAndSwap(open, int64(units))
	}
}

// setAccessible changes the pages that begin within the tables of the units [from, to).
func (r *Meta) setAccessible(from, to int, accessible bool) error {
	page := r.reserve.pageSize
	for _, t := range [...]int{mediumTable, smallTable} {
		for _, table := range [...][2]int{{r.layout.tables[t], int(unsafe.Sizeof(Entry{}))}, {r.layout.senders[t], 8}} {
			at := func(u int) int { return (table[0] + u<<tableShift[t]*table[1] + page - 1) &^ (page - 1) }
			if err := r.reserve.setAccessible(r.Bytes[at(from):at(to)], accessible); err != nil {
				return err
			}
		}
	}
	return nil
}
