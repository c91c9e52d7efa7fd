package heap

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"sort"
	"time"
)

// An orphan is a transfer whose sender was killed, and which neither persist nor a
// transit TTL provides for. Its handle may have died with the sender, or may lie in a
// healthy backlog. So only an allocation that would be refused takes orphans back,
// once nobody has imported for long enough to show that no backlog is being worked.

// orphanWait is how old an orphan and the segment's last import must both be.
const orphanWait = 5 * time.Minute

// orphanSearch is the last search that freed nothing. It is guarded by Heap.mu.
type orphanSearch struct {
	size int       // it failed for this, and would for more
	next time.Time // until then it is not repeated, which keeps refusals cheap
}

// noteImport writes the shared word once a second at most.
func (r *region) noteImport() {
	if second := uint64(now().Unix()); r.header.lastImport.load() != second {
		r.header.lastImport.store(second)
	}
}

// expireOrphans frees the oldest orphans that make room for want, and none if they
// cannot. Cause is why want was refused. It reports whether to try again.
func (h *Heap) expireOrphans(want request, cause error) bool {
	if h.segment == nil || h.segment.Identity.Persist || h.segment.TransitTTL == Never || h.lock() != nil {
		return false
	}
	defer h.mu.Unlock()
	r := h.shared()
	if r.header.recoveries.load() == 0 {
		return false
	}
	start := now()
	if start.Unix()-int64(r.header.lastImport.load()) <= int64(orphanWait/time.Second) ||
		start.Before(h.orphans.next) && want.size >= h.orphans.size {
		return false
	}
	var orphans []transit
	for t := range r.transits() {
		if t.sender&(senderStateMask|senderKeeps) == senderKilled && t.sender.age(start) >= orphanWait {
			orphans = append(orphans, t)
		}
	}
	slices.SortStableFunc(orphans, func(a, b transit) int { return cmp.Compare(b.sender.age(start), a.sender.age(start)) })
	needed := r.orphansFor(want, orphans, !errors.Is(cause, errNoRoom))
	if len(needed) == 0 {
		const rest = 100 // times as long as the search took
		h.orphans = orphanSearch{size: want.size * min(len(orphans), 1), next: start.Add(rest * now().Sub(start))}
		return false
	}
	for _, t := range needed {
		r.expire(t.offset, t.word)
	}
	h.announce()
	return true
}

// orphansFor chooses among orphans, which are in order of age: the oldest whose own
// block serves the request, or else those in the run of units that the oldest can empty.
func (r *region) orphansFor(want request, orphans []transit, backedOnly bool) []transit {
	if len(orphans) == 0 {
		return nil
	}
	form := want.leastShape()
	ranks := r.rankUnits(orphans, backedOnly)
	// runAt returns the first run that the oldest n orphans leave empty, or -1.
	runAt := func(n int) int {
		for start, u := 0, 0; u < len(ranks); u++ {
			if ranks[u] > n {
				start = (u + form.step) &^ (form.step - 1)
			} else if u+1-start == form.units {
				return start
			}
		}
		return -1
	}
	n := sort.Search(len(orphans)+1, func(n int) bool { return runAt(n) >= 0 })
	if n == 0 { // there is room without them, so the refusal has another cause
		return nil
	}
	oldest := orphans[:min(n, len(orphans))]
	for i, t := range oldest {
		if c := t.span.class(); c >= want.class && c < classOf(largeSize) && t.offset%want.align == 0 {
			return oldest[i : i+1]
		}
	}
	if n > len(orphans) {
		return nil
	}
	start := runAt(n)
	return slices.DeleteFunc(oldest, func(t transit) bool {
		return t.span.head >= start+form.units || t.span.head+t.span.units() <= start
	})
}

// rankUnits returns, for each unit, how many of the oldest orphans must go to empty it.
func (r *region) rankUnits(orphans []transit, backedOnly bool) []int {
	rankAt := make(map[int]int, len(orphans))
	for i, t := range orphans {
		rankAt[t.offset] = i + 1
	}
	ranks := make([]int, len(r.units))
	for u := range ranks {
		if r.unit(u).state() != unitVacant || backedOnly && !r.backed.has(u) {
			ranks[u] = math.MaxInt
		}
	}
	for s := range r.spans() {
		if !s.open() {
			continue
		}
		rank := 0
		for offset, e := range s.blocks() {
			if e.load().live() {
				rank = max(rank, cmp.Or(rankAt[offset], math.MaxInt))
			}
		}
		for u := range s.units() {
			ranks[s.head+u] = rank
		}
	}
	return ranks
}
