package pins

import (
	"slices"
	"sort"

	"github.com/mcapool/mcapool/internal/raw"
)

// extent is the addresses [from, to).
type extent struct{ from, to uintptr }

func extentOf(mem []byte) extent { return extent{raw.Addr(mem), raw.Addr(mem) + uintptr(len(mem))} }

func (e extent) size() int              { return int(e.to - e.from) }
func (e extent) contains(f extent) bool { return e.from <= f.from && f.to <= e.to }
func (e extent) overlaps(f extent) bool { return e.from < f.to && f.from < e.to }

// within returns the part of e that lies in f, which it overlaps.
func (e extent) within(f extent) extent { return extent{max(e.from, f.from), min(e.to, f.to)} }

// disjoint holds values by extents that do not overlap, in order. Inserting
// moves memory, which at 100,000 extents still costs no more than a pin.
type disjoint[V any] []placed[V]

type placed[V any] struct {
	extent
	value V
}

// bounds returns the indexes of those that overlap e.
func (d disjoint[V]) bounds(e extent) (first, end int) {
	first = sort.Search(len(d), func(i int) bool { return d[i].to > e.from })
	for end = first; end < len(d) && d[end].from < e.to; {
		end++
	}
	return first, end
}

// overlapping returns a view that the next change invalidates.
func (d disjoint[V]) overlapping(e extent) disjoint[V] {
	first, end := d.bounds(e)
	return d[first:end]
}

// around returns the entry that contains e.
func (d disjoint[V]) around(e extent) (placed[V], bool) {
	if found := d.overlapping(extent{e.from, e.from + 1}); len(found) == 1 && found[0].contains(e) {
		return found[0], true
	}
	return placed[V]{}, false
}

// insert adds an extent that overlaps no other.
func (d *disjoint[V]) insert(e extent, value V) {
	i, _ := d.bounds(e)
	*d = slices.Insert(*d, i, placed[V]{e, value})
}

// remove drops all that overlap e.
func (d *disjoint[V]) remove(e extent) {
	first, end := d.bounds(e)
	*d = slices.Delete(*d, first, end)
}
