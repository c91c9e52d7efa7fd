package heap

import (
	"math/bits"

	"github.com/mcapool/mcapool/internal/format"
)

// maxSmallSpan is the longest span that is placed from the top of a region.
// Longer ones are placed from the bottom. Small spans then do not split the room
// for large blocks, and a large block can usually grow upwards.
const maxSmallSpan = 15

// shape is what a span needs of its place.
type shape struct {
	class format.Class
	units int
	step  int // its head is a multiple of this
	avoid Zone
}

// A Zone is the units [From, To) of a region.
type Zone struct{ From, To int }

// Overlaps reports whether the zone has any of size bytes at offset.
func (z Zone) Overlaps(offset, size int) bool {
	return z.From < z.To && offset < z.To<<format.UnitShift && offset+size > z.From<<format.UnitShift
}

func (s shape) fromTop() bool {
	return s.step == 1 && s.units <= maxSmallSpan && s.class != format.ExactClass && s.class.Size() < format.LargeSize
}

// kind numbers the shapes that share a search: each length from the top, and each step from the bottom.
func (s shape) kind() int {
	if s.fromTop() {
		return s.units - 1
	}
	return maxSmallSpan + bits.TrailingZeros(uint(s.step))
}

const numKinds = maxSmallSpan + 6 // steps go up to 32

// constraints narrow a search for vacant units.
type constraints uint8

const (
	backedOnly constraints = 1 << iota // the pages are committed already
	// onGrid takes the place that a new pool would give: see grid.go. With backedOnly it
	// takes that place or none, since a backed one further in could split the room.
	onGrid

	numConstraints = 1 << iota
)

// search remembers that no run of units starts before position, for as long as
// header.Releases and the size stay the same. Filling a region is then linear in its size.
type search struct {
	releases            uint64
	of, units, position int // of is the region's units
}

// vacancies is a region's vacant units, numbered from the end where the search starts.
type vacancies struct {
	r                   *region
	units               int // of the region, when the search began
	fromTop, backedOnly bool
}

func (v vacancies) end() int { return (v.units + 63) &^ 63 }

// mirror converts between a run's position and its first unit, either way.
func (v vacancies) mirror(start, units int) int {
	if v.fromTop {
		return v.end() - start - units
	}
	return start
}

func (v vacancies) word(position int) uint64 {
	first := v.mirror(position&^63, 64)
	w := ^v.r.Used[first>>6].Load()
	if v.backedOnly {
		w &= v.r.Backed[first>>6].Load()
		// Pages on their way out count as gone, or the caches would take them all back.
		if v.r.idle != nil {
			w &^= v.r.idle[first>>6].Load()
		}
	}
	if n := v.units - first; n < 64 {
		w &= 1<<n - 1
	}
	if v.fromTop {
		return bits.Reverse64(w)
	}
	return w
}

// next returns the first position in [from, to) that is vacant, or with invert
// all ones, that is not; or else to.
func (v vacancies) next(from, to int, invert uint64) int {
	return format.FirstBit(from, to, func(at int) uint64 { return v.word(at) ^ invert })
}

// run returns the first position at or after from where want fits, or the end.
func (v vacancies) run(from int, want shape) int {
	for {
		from = (v.next(from, v.end(), 0) + want.step - 1) &^ (want.step - 1)
		to := from + want.units
		if to > v.end() {
			return v.end()
		}
		taken := v.next(from, to, ^uint64(0))
		if taken == to {
			return from
		}
		from = taken + 1
	}
}

// resident reports whether the units are backed, and not on their way out.
func (r *region) resident(from, to int) bool {
	return r.Backed.NextClear(from, to) == to && (r.idle == nil || r.idle.NextSet(from, to) == to)
}

// claimRun claims the first vacant run that fits. The caller holds Heap.mu.
func (h *Heap) claimRun(r *region, want shape, on constraints) (format.Span, bool) {
	if r.Size() < h.Limits.Capacity || h.Limits.Capacity == 0 {
		on &^= onGrid // the region is not the whole pool, so no count of blocks depends on it
	}
	v := vacancies{r, r.NumUnits(), want.fromTop(), on == backedOnly}
	last := &r.searches[on][want.kind()]
	if want.avoid != (Zone{}) {
		last = new(search) // what it passes over is vacant for others
	}
	now := search{releases: r.Header.Releases.Load(), of: v.units, units: want.units, position: last.position}
	if last.releases != now.releases || last.of != now.of || last.units > now.units {
		now.position = 0
	}
	defer func() { *last = now }()
	for {
		if now.position = v.run(now.position, want); now.position == v.end() {
			return format.Span{}, false
		}
		if on&onGrid != 0 {
			if better := h.gridPlace(v, now.position, want); better != now.position {
				now.position = better
				continue
			}
		}
		head := v.mirror(now.position, want.units)
		if zone := want.avoid; zone.Overlaps(head<<format.UnitShift, want.units<<format.UnitShift) {
			now.position = v.mirror(zone.From, zone.To-zone.From) + zone.To - zone.From
			continue
		}
		if on == onGrid|backedOnly && !r.resident(head, head+want.units) {
			return format.Span{}, false
		}
		h.peers.BeginWork()
		s, obstacle, ok := r.Claim(h.slot, head, want.units)
		if ok {
			return s, true // the caller ends the work
		}
		h.peers.EndWork()
		// Go round all that a rival is claiming, or each might get half a run.
		blocked := 1
		if w := r.Unit(obstacle); w.State() == format.UnitClaimed {
			blocked = max(w.Count(), 1)
		}
		now.position = max(v.mirror(obstacle, blocked)+blocked, now.position+1)
	}
}
