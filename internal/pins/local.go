package pins

import (
	"errors"
	"os"
	"slices"
	"sort"
	"unsafe"

	"github.com/mcapool/mcapool/mpool"
)

// pinList holds the listed pins of the caller's memory that have the same local
// rights. They may overlap, but none contains another, so their starts and their
// ends are both in order.
type pinList []placed[*Pin]

// overlapping returns a view that the next change invalidates.
func (l pinList) overlapping(e extent) pinList { return pinList(disjoint[*Pin](l).overlapping(e)) }

// after returns the index of the first pin that starts after addr.
func (l pinList) after(addr uintptr) int {
	return sort.Search(len(l), func(i int) bool { return l[i].from > addr })
}

// around returns a pin that contains e, or nil.
func (l pinList) around(e extent) *Pin {
	if i := l.after(e.from); i > 0 && l[i-1].contains(e) {
		return l[i-1].value
	}
	return nil
}

func (l *pinList) insert(p *Pin) { *l = slices.Insert(*l, l.after(p.from), placed[*Pin]{p.extent, p}) }

func (l *pinList) remove(p *Pin) {
	end := l.after(p.from)
	*l = slices.Delete(*l, end-1, end)
}

// findLocal returns a pin that serves a range with local rights, or nil.
func (t *Table) findLocal(want extent, access mpool.Access) *Pin {
	for _, pins := range t.local[access:] {
		if p := pins.around(want); p != nil {
			return p
		}
	}
	return nil
}

// maxGrowth is how many times larger than its request a merged pin may be. Without
// a bound, a window that slides over a buffer would pin all that it has passed
// again at each step, and keep that from being evicted.
const maxGrowth = 4

// pinMerged pins mem, which lies in a declared range, together with idle pins that
// it overlaps, or returns nil. A pin in use would stay, and so be pinned twice.
func (t *Table) pinMerged(mem []byte, access mpool.Access) *Pin {
	most := max(maxGrowth*len(mem), os.Getpagesize())
	if t.limits.Bytes > 0 {
		most = min(most, t.limits.Bytes)
	}
	merged, first := extentOf(mem), &mem[0]
	for _, old := range t.local[access].overlapping(merged) {
		wider := extent{min(merged.from, old.from), max(merged.to, old.to)}
		if wider.size() > most || old.value.inUse() {
			continue
		}
		if wider.from < merged.from {
			first = &old.value.mem[0]
		}
		merged = wider
	}
	if merged.size() == len(mem) {
		return nil
	}
	p, _ := t.pinForCaller(unsafe.Slice(first, merged.size()), access, declared) // the caller tries the exact range next, and reports that
	return p
}

// dropServedBy drops the listed pins that p, a new one with local rights, makes needless.
func (t *Table) dropServedBy(p *Pin) error {
	return t.dropLocal(p.extent, func(old *Pin) bool { return p.serves(old.extent, old.access) })
}

// dropLocal drops the pins with local rights that overlap e and match.
func (t *Table) dropLocal(e extent, match func(*Pin) bool) (err error) {
	for access := range t.local {
		// Going backward, a removal moves only the entries that have been seen.
		for _, old := range slices.Backward(t.local[access].overlapping(e)) {
			if match(old.value) {
				err = errors.Join(err, t.drop(old.value))
			}
		}
	}
	return err
}
