package heap

import "github.com/mcapool/mcapool/internal/sys"

// A span that is packed against an empty one, or against the edge of the backed
// pages, has a gap beside it once that edge is gone, and the gap may be too short
// to use. An orderly place is therefore next to a span that is in use, or on the
// shape's grid: the places that spans of that shape take when they fill a new
// region. Blocks of one size then fill an emptied pool as they would a new one.

// orderlyPlace returns position if a span may start there, and otherwise where the
// search should go on. The caller holds h.mu.
func (h *Heap) orderlyPlace(v vacancies, position int, want shape) int {
	origin, pitch := v.origin(), sys.RoundUp(want.units, want.step)
	lineBelow := func(at int) int { return max(at-(at-origin)%pitch, origin) }
	if lineBelow(position) == position {
		return position
	}
	if s, ok := v.spanBefore(position, want.step); ok {
		if !s.empty() {
			return position
		}
		// Only the shorter span gives way, or two sizes would retire each other's for
		// ever. That is the lesser cost if skipping would split the room of the region.
		bulky := want.units<<unitShift > minAllowance && want.units > len(v.r.units)/16
		if (s.units() < want.units || bulky) && h.tidy(s) > 0 {
			h.announce()
			return lineBelow(v.mirror(s.head, s.units()))
		}
	}
	return lineBelow(position) + pitch
}

// origin is the position of the first unit that a search meets.
func (v vacancies) origin() int { return v.mirror(0, len(v.r.units)) }

// spanBefore returns the span that ends less than reach units before position.
func (v vacancies) spanBefore(position, reach int) (span, bool) {
	for at := position - 1; at >= max(position-reach, v.origin()); at-- {
		if u := v.mirror(at, 1); v.r.used.has(u) {
			return v.r.spanAt(u), true
		}
	}
	return span{}, false
}

// empty reports whether s is open and has no live block.
func (s span) empty() bool {
	if !s.open() {
		return false
	}
	for _, e := range s.blocks() {
		if e.load().live() {
			return false
		}
	}
	return true
}
