package heap

import (
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/sys"
)

// A span that is packed against an empty one, or against the edge of the backed
// pages, has a gap beside it once that edge is gone, and the gap may be too short
// to use. With onGrid, a place is therefore next to a span that is in use, or on the
// shape's grid: the places that spans of that shape take when they fill a new
// region. Blocks of one size then fill an emptied pool as they would a new one.

// gridPlace returns position if a span may start there, and otherwise where the
// search should go on. The caller holds h.mu.
func (h *Heap) gridPlace(v vacancies, position int, want shape) int {
	origin, pitch := v.origin(), sys.RoundUp(want.units, want.step)
	lineBelow := func(at int) int { return max(at-(at-origin)%pitch, origin) }
	if lineBelow(position) == position {
		return position
	}
	if s, ok := v.spanBefore(position, want.step); ok {
		if !s.Empty() {
			return position
		}
		// Only the shorter span gives way, or two sizes would retire each other's for
		// ever. That is the lesser cost if skipping would split the room of the region.
		bulky := want.units<<format.UnitShift > minAllowance && want.units > v.units/16
		if (s.Units() < want.units || bulky) && h.retire(s) {
			h.wakeWaiters()
			return lineBelow(v.mirror(s.Head, s.Units()))
		}
	}
	return lineBelow(position) + pitch
}

// origin is the position of the first unit that a search meets.
func (v vacancies) origin() int { return v.mirror(0, v.units) }

// spanBefore returns the span that ends less than reach units before position.
func (v vacancies) spanBefore(position, reach int) (format.Span, bool) {
	for at := position - 1; at >= max(position-reach, v.origin()); at-- {
		if u := v.mirror(at, 1); v.r.Used.Has(u) {
			return v.r.SpanAt(u), true
		}
	}
	return format.Span{}, false
}
