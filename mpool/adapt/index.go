package adapt

import (
	"sync"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// An allocation is memory that an adapter has handed out. It has no pointer into the Go
// heap, so that the collector can take what is never given back.
type allocation struct {
	start, end uintptr
	buffer     mpool.Buffer // zero for Go memory
	fallback   int64        // for Go memory, its number from 1
}

const shardBits = 6

// An index records allocations by their ends, since mem[i:j] keeps the end of mem's capacity.
type index [1 << shardBits]shard

type shard struct {
	mu    sync.Mutex
	first allocation // a short-lived allocation goes here, which is cheaper than the map; unused if its end is 0
	rest  map[uintptr]allocation
}

func (x *index) shard(end uintptr) *shard {
	const golden = 0x9e3779b97f4a7c15 // Fibonacci hashing, since the low bits are all alike
	return &x[uint64(end)*golden>>(64-shardBits)]
}

// add replaces an allocation with the same end, whose memory has been reused.
func (x *index) add(a allocation) {
	s := x.shard(a.end)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.first.end == 0 || s.first.end == a.end:
		s.first = a
		if len(s.rest) > 0 {
			delete(s.rest, a.end)
		}
	case s.rest == nil:
		s.rest = map[uintptr]allocation{a.end: a}
	default:
		s.rest[a.end] = a
	}
}

// remove takes out the allocation with the given end, if it matches.
func (x *index) remove(end uintptr, matches func(allocation) bool) (allocation, bool) {
	s := x.shard(end)
	s.mu.Lock()
	defer s.mu.Unlock()
	if a := s.first; a.end == end && matches(a) {
		s.first = allocation{}
		return a, true
	}
	if a, ok := s.rest[end]; ok && matches(a) {
		delete(s.rest, end)
		return a, true
	}
	return allocation{}, false
}

// take removes the allocation that mem was sliced from. If mem's capacity was cut, it
// must search the whole index, and skips the allocations that are not current.
func (x *index) take(mem []byte, current func(allocation) bool) (allocation, bool) {
	// Go never points a slice past its array, even one without capacity.
	addr := raw.Addr(mem)
	contains := func(a allocation) bool { return a.start <= addr && addr < a.end }
	if a, ok := x.remove(addr+uintptr(cap(mem)), contains); ok {
		return a, true
	}
	for i := range x {
		for _, end := range x[i].ends(contains) {
			if a, ok := x.remove(end, current); ok {
				return a, true
			}
		}
	}
	return allocation{}, false
}

func (s *shard) ends(matches func(allocation) bool) (ends []uintptr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if matches(s.first) {
		ends = append(ends, s.first.end)
	}
	for end, a := range s.rest {
		if matches(a) {
			ends = append(ends, end)
		}
	}
	return ends
}
