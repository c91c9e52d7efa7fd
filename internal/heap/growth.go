package heap

import (
	"iter"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/sys"
)

// Regions start small and grow with the heap. Their sizes never depend on what ulimit -v
// leaves, so a larger limit refuses no sooner.
const (
	firstRegion = 1 << 20
	// These bound the step, for a region that costs only address space and for any other.
	largestFreeRegion = 1 << 30
	largestRegion     = 256 << 20
)

// regionSize returns the size of the next region. The caller holds h.growMu.
func (h *private) regionSize(want request) int {
	need, divisor := sys.RoundUp(want.bestShape().units<<format.UnitShift, h.grain()), 2
	if h.Paged() {
		switch {
		case !sys.MappingIsFree():
			divisor = 4 // the last step that fits leaves less than a quarter unused
		case h.Limits.Capacity > 0:
			return h.Limits.Capacity // in one piece, so that any mix of sizes fits
		default:
			size := max(min(h.mapped+firstRegion, largestFreeRegion), 2*need) // with room for Realloc
			return sys.RoundUp(size, h.grain())
		}
	}
	alike := 0
	for _, r := range h.allRegions() {
		if r.suits(want.leastShape()) {
			alike += r.Size()
		}
	}
	step := sys.RoundUp(min(max(alike/divisor, firstRegion), largestRegion), h.grain())
	// What a large block left of a region would be too little to use.
	if need > step/4 {
		return need
	}
	return step - step%need
}

// One small span keeps a whole region mapped. In a capped pool of several regions, that
// would keep the room from any block that is longer than the region. So a region that was
// made for a large block takes much shorter spans only when nothing else will, and while
// it is idle, gives way to a smaller region instead.

// suits reports whether r was made for a span that is not much longer than form.
func (r *region) suits(form shape) bool {
	return r.madeFor <= max(2*form.units, firstRegion>>format.UnitShift)
}

// regionsFor yields the regions in which a span may be opened, the best first.
func (h *Heap) regionsFor(form shape, on constraints) iter.Seq[*region] {
	return func(yield func(*region) bool) {
		for _, r := range h.allRegions() {
			if !r.lost() && r.suits(form) && !yield(r) {
				return
			}
		}
		for _, r := range h.allRegions() {
			if on&onGrid == 0 && !r.lost() && !r.suits(form) && !r.unused() && !yield(r) {
				return
			}
		}
	}
}
