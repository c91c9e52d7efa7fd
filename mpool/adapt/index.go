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

func (a *allocation) contains(addr uintptr) bool { return a.start <= addr && addr < a.end }

const shardBits = 6

// An index records allocations by their ends, since mem[i:j] keeps the end of mem's capacity.
type index [1 << shardBits]shard

type shard struct {
	mu   sync.Mutex
	last allocation // the latest goes here, so a short-lived one is never in the map; unused if its end is 0
	rest map[uintptr]allocation
}

func (x *index) shard(end uintptr) *shard {
	const golden = 0x9e3779b97f4a7c15 // Fibonacci hashing, since the low bits are all alike
	return &x[uint64(end)*golden>>(64-shardBits)]
}

// add replaces an allocation with the same end, whose memory has been reused.
func (x *index) add(a allocation) {
	s := x.shard(a.end)
	s.mu.Lock()
	if s.last.end != 0 {
		if s.rest == nil {
			s.rest = map[uintptr]allocation{}
		}
		s.rest[s.last.end] = s.last
	}
	if len(s.rest) > 0 {
		delete(s.rest, a.end)
	}
	// Copying the struct whole would stall the processor: its words were only just stored one by one.
	s.last.start, s.last.end, s.last.buffer, s.last.fallback = a.start, a.end, a.buffer, a.fallback
	s.mu.Unlock()
}

// takeBuffer is take for a slice that has kept its capacity. It returns only the Buffer,
// which stays in registers.
func (x *index) takeBuffer(mem []byte) (b mpool.Buffer, ok bool) {
	addr := raw.Addr(mem)
	end := addr + uintptr(cap(mem))
	s := x.shard(end)
	s.mu.Lock()
	if s.last.end == end && s.last.contains(addr) {
		b, ok, s.last = s.last.buffer, true, allocation{}
	} else if a := s.rest[end]; a.contains(addr) {
		b, ok = a.buffer, true
		delete(s.rest, end)
	}
	s.mu.Unlock()
	return b, ok
}

// remove takes out the allocation with the given end, if it matches.
func (x *index) remove(end uintptr, matches func(allocation) bool) (allocation, bool) {
	s := x.shard(end)
	s.mu.Lock()
	defer s.mu.Unlock()
	if a := s.last; a.end == end && matches(a) {
		s.last = allocation{}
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
	contains := func(a allocation) bool { return a.contains(addr) }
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
	if matches(s.last) {
		ends = append(ends, s.last.end)
	}
	for end, a := range s.rest {
		if matches(a) {
			ends = append(ends, end)
		}
	}
	return ends
}
