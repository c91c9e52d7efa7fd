package pins

import (
	"math/bits"
	"sync/atomic"
)

// recent remembers which pin served an address near this one. It may name any
// pin, even one that has ended: the reader checks.
type recent struct {
	entries []atomic.Pointer[Pin] // a set can start at any entry, which makes collisions rarer
	shift   uint
}

type set [4]atomic.Pointer[Pin]

func newRecent(pins int) *recent {
	log := uint(max(bits.Len(uint(pins))+1, 8))
	return &recent{make([]atomic.Pointer[Pin], 1<<log+len(set{})), 64 - log}
}

func (r *recent) ways(addr uintptr) *set {
	const grain, golden = 12, 0x9e3779b97f4a7c15
	return (*set)(r.entries[uint64(addr>>grain)*golden>>(r.shift&63):])
}

func (t *Table) remember(addr uintptr, p *Pin) {
	r := t.recent.Load()
	if 2*len(t.all) > len(r.entries) {
		r = newRecent(len(t.all))
		t.recent.Store(r)
	}
	// Take the first entry whose pin has gone, or else each in turn.
	ways := r.ways(addr)
	for i := range ways {
		if old := ways[i].Load(); old == nil || old == p || !old.listed {
			ways[i].Store(p)
			return
		}
	}
	t.victim++
	ways[t.victim%len(ways)].Store(p)
}
