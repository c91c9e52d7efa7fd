package pins

import (
	"math/bits"
	"sync/atomic"
)

// recent remembers which pin served an address near this one. It may name any
// pin, even one that has ended: the reader checks.
type recent struct {
	sets  []set
	shift uint
}

type set [4]atomic.Pointer[Pin]

func newRecent(pins int) *recent {
	log := uint(max(bits.Len(uint(pins)), 6))
	return &recent{make([]set, 1<<log), 64 - log}
}

func (r *recent) ways(addr uintptr) *set {
	const grain, golden = 12, 0x9e3779b97f4a7c15
	return &r.sets[uint64(addr>>grain)*golden>>(r.shift&63)]
}

func (t *Table) remember(addr uintptr, p *Pin) {
	r := t.recent.Load()
	if len(t.all) > len(r.sets) {
		r = newRecent(len(t.all))
		t.recent.Store(r)
	}
	// Move p to the front, over itself, a pin that has gone, or else the oldest.
	ways, next := r.ways(addr), p
	for i := range ways {
		if next = ways[i].Swap(next); next == nil || next == p || !next.listed {
			return
		}
	}
}
