package heap

import (
	"math/bits"

	"github.com/mcapool/mcapool/internal/format"
)

// Each class that is in use keeps a span partly empty. In a small pool with many sizes,
// that wastes more than coarser rounding would. So once such a pool has more classes in
// use than its size affords, a request that finds no free block of its own class is
// rounded up to a power of two, or if it is longer than a unit, gets a span to itself.
// That stops for sizes that are plentiful enough to fill spans of their own.

const (
	unitsPerClass = 64 // of the pool, for each class that it affords
	popularSpans  = 4  // a class is plentiful if it opened so many of coarsening.latest
	plentifulRuns = 40 // or if its doubling has room for so many spans of one block
)

type coarsening struct {
	// standIns has the coarse class that last served each class, or 0. Alloc's fast path
	// reads it without a lock, and any value that it has held is safe.
	standIns [format.NumClasses]format.Class

	// Heap.mu guards the rest.
	latest [16]format.Class // the own classes of the requests that opened spans
	opened int
}

// doubling is the same for the sizes that round up to one power of two.
func doubling(c format.Class) int { return bits.Len(uint(c.Size() - 1)) }

// coarsen returns the request as it should be served.
//
//go:norace
func (h *Heap) coarsen(want request) request {
	afforded := max(h.LimitsNow().Capacity>>format.UnitShift/unitsPerClass, 1)
	if h.Limits.Capacity == 0 || afforded >= int(format.ClassOf(format.LargeSize)) ||
		want.own.Whole() || want.own.Size() == 1<<doubling(want.own) || h.lock() != nil {
		return want
	}
	defer h.mu.Unlock()
	h.coarse.standIns[want.own] = 0
	switch {
	case h.coarse.popular(want.own) || !h.scarce(want.own, afforded):
	case want.size > format.UnitSize:
		want.alone = true
	default:
		want.class = format.ClassOf(1 << doubling(want.own))
		h.coarse.standIns[want.own] = want.class
	}
	return want
}

func (k *coarsening) noteSpan(c format.Class) {
	k.latest[k.opened%len(k.latest)] = c
	k.opened++
}

func (k *coarsening) popular(c format.Class) bool {
	n := 0
	for _, latest := range k.latest {
		if latest == c {
			n++
		}
	}
	return n >= popularSpans
}

// scarce reports whether c's doubling has few units, while more than the afforded other
// classes have a live block in a span that has several.
func (h *Heap) scarce(c format.Class, afforded int) bool {
	var seen [format.NumClasses]bool
	seen[c] = true
	units, plenty := 0, plentifulRuns*format.UnitsFor(c.Size())
	for _, r := range h.allRegions() {
		end := r.NumUnits()
		for u := r.Used.NextSet(0, end); u < end && units < plenty; u = r.Used.NextSet(u+1, end) {
			s := r.SpanFrom(u)
			if !s.Open() {
				continue
			}
			u += s.Units() - 1
			if doubling(s.Class()) == doubling(c) {
				units += s.Units()
			}
			if afforded >= 0 && !seen[s.Class()] && !s.Class().Whole() && !s.Empty() {
				seen[s.Class()] = true
				afforded--
			}
		}
	}
	return afforded < 0 && units < plenty
}
