package adapt

import (
	"sync"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// A loan is memory that an adapter has handed out. It has no pointer into the Go
// heap, so that the collector can take what is never given back.
type loan struct {
	start, end uintptr
	buffer     mpool.Buffer // zero for Go memory
	fallback   int64        // for Go memory, its number from 1
}

func loanOf(b mpool.Buffer) loan {
	return loan{start: b.Addr(), end: b.Addr() + uintptr(cap(b.Bytes())), buffer: b}
}

const shardBits = 6

// A ledger records loans by their ends, since mem[i:j] keeps the end of mem's capacity.
type ledger [1 << shardBits]shard

type shard struct {
	mu    sync.Mutex
	first loan // spares a short loan the map; unused if its end is 0
	rest  map[uintptr]loan
}

func (l *ledger) shard(end uintptr) *shard {
	const golden = 0x9e3779b97f4a7c15 // Fibonacci hashing, since the low bits are all alike
	return &l[uint64(end)*golden>>(64-shardBits)]
}

// add replaces a loan with the same end, whose memory has been reused.
func (l *ledger) add(n loan) {
	s := l.shard(n.end)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.first.end == 0 || s.first.end == n.end:
		s.first = n
		if len(s.rest) > 0 {
			delete(s.rest, n.end)
		}
	case s.rest == nil:
		s.rest = map[uintptr]loan{n.end: n}
	default:
		s.rest[n.end] = n
	}
}

// remove takes out the loan with the given end, if it matches.
func (l *ledger) remove(end uintptr, matches func(loan) bool) (loan, bool) {
	s := l.shard(end)
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := s.first; n.end == end && matches(n) {
		s.first = loan{}
		return n, true
	}
	if n, ok := s.rest[end]; ok && matches(n) {
		delete(s.rest, end)
		return n, true
	}
	return loan{}, false
}

// take removes the loan that mem was sliced from. If mem's capacity was cut, it
// must search them all, and passes over those that are not current.
func (l *ledger) take(mem []byte, current func(loan) bool) (loan, bool) {
	// Go never points a slice past its array, even one without capacity.
	addr := raw.Addr(mem)
	contains := func(n loan) bool { return n.start <= addr && addr < n.end }
	if n, ok := l.remove(addr+uintptr(cap(mem)), contains); ok {
		return n, true
	}
	for i := range l {
		for _, end := range l[i].ends(contains) {
			if n, ok := l.remove(end, current); ok {
				return n, true
			}
		}
	}
	return loan{}, false
}

func (s *shard) ends(matches func(loan) bool) (ends []uintptr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if matches(s.first) {
		ends = append(ends, s.first.end)
	}
	for end, n := range s.rest {
		if matches(n) {
			ends = append(ends, end)
		}
	}
	return ends
}
