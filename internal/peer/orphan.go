package peer

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/mcapool/mcapool/internal/format"
)

// An orphan is a transfer whose sender was killed, and which neither persist nor a
// transit TTL provides for. Its handle may have died with the sender, or may lie in a
// healthy backlog. So only an allocation that would be refused takes orphans back,
// once nobody has imported for long enough to show that no backlog is being worked.

// orphanWait is how old an orphan and the segment's last import must both be.
const orphanWait = 5 * time.Minute

// orphanSearch is the last search that freed nothing.
type orphanSearch struct {
	size int       // it failed for this, and would for more
	next time.Time // until then it is not repeated, which keeps refusals cheap
}

// Need is a request that is about to be refused.
type Need struct {
	Size, Align int
	Class       format.Class
	Units, Step int  // of the shortest span that would serve, and its alignment
	BackedOnly  bool // the file system has no more pages
}

// ExpireOrphans frees the oldest orphans that make room for want, and none if they
// cannot. It reports whether to try again.
func (p *Peer) ExpireOrphans(want Need) bool {
	if p.settings.Persist || p.settings.TTL == format.Never {
		return false
	}
	r := p.meta
	if r.Header.Recoveries.Load() == 0 {
		return false
	}
	start := format.Now()
	if start.Unix()-int64(r.Header.LastImport.Load()) <= int64(orphanWait/time.Second) ||
		start.Before(p.orphans.next) && want.Size >= p.orphans.size {
		return false
	}
	var orphans []format.InTransit
	for t := range r.Transits() {
		if t.Sender.Orphaned() && t.Sender.Age(start) >= orphanWait {
			orphans = append(orphans, t)
		}
	}
	slices.SortStableFunc(orphans, func(a, b format.InTransit) int { return cmp.Compare(b.Sender.Age(start), a.Sender.Age(start)) })
	needed := orphansFor(r, want, orphans)
	if len(needed) == 0 {
		const rest = 100 // times as long as the search took
		p.orphans = orphanSearch{size: want.Size * min(len(orphans), 1), next: start.Add(rest * format.Now().Sub(start))}
		return false
	}
	for _, t := range needed {
		r.Expire(t.Offset, t.Word)
	}
	p.wakeWaiters()
	return true
}

// orphansFor chooses among orphans, which are in order of age: the oldest whose own
// block serves the request, or else those in the run of units that the oldest can empty.
func orphansFor(r *format.Meta, want Need, orphans []format.InTransit) []format.InTransit {
	if len(orphans) == 0 {
		return nil
	}
	ranks := rankUnits(r, orphans, want.BackedOnly)
	// runAt returns the first run that the oldest n orphans leave empty, or -1.
	runAt := func(n int) int {
		for start, u := 0, 0; u < len(ranks); u++ {
			if ranks[u] > n {
				start = (u + want.Step) &^ (want.Step - 1)
			} else if u+1-start == want.Units {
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
		if c := t.Span.Class(); c >= want.Class && c < format.ClassOf(format.LargeSize) && t.Offset%want.Align == 0 {
			return oldest[i : i+1]
		}
	}
	if n > len(orphans) {
		return nil
	}
	start := runAt(n)
	return slices.DeleteFunc(oldest, func(t format.InTransit) bool {
		return t.Span.Head >= start+want.Units || t.Span.Head+t.Span.Units() <= start
	})
}

// rankUnits returns, for each unit, how many of the oldest orphans must go to empty it.
func rankUnits(r *format.Meta, orphans []format.InTransit, backedOnly bool) []int {
	rankAt := make(map[int]int, len(orphans))
	for i, t := range orphans {
		rankAt[t.Offset] = i + 1
	}
	ranks := make([]int, r.NumUnits())
	for u := range ranks {
		if r.Unit(u).State() != format.UnitVacant || backedOnly && !r.Backed.Has(u) {
			ranks[u] = math.MaxInt
		}
	}
	for s := range r.Spans() {
		if !s.Open() {
			continue
		}
		rank := 0
		for offset, e := range s.Blocks() {
			if e.Load().Live() {
				rank = max(rank, cmp.Or(rankAt[offset], math.MaxInt))
			}
		}
		for u := s.Head; u < min(s.Head+s.Units(), len(ranks)); u++ { // the pool may have grown since
			ranks[u] = rank
		}
	}
	return ranks
}
