package peer

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/wake"
)

// Peers that wait for room stand in line by the age of their oldest waiters. A free wakes
// the first. What that cannot use it offers to the peer that needs least, and a peer that was
// served wakes the first again. So the wake-ups end with the first peer to find nothing.
//
// A place in line and a turn are leases, which their peer renews at each look. Those of a
// dead or stopped peer run out, and need no repair. Every waiting peer also polls, the more
// rarely the further back it stands, so a wake-up that is lost costs only time.

const (
	shortLinePoll = time.Second
	pollPerPeer   = 25 * time.Millisecond
	longestPoll   = format.MaxPeers * pollPerPeer
	lockInterval  = time.Second
	// grace is how late a peer may be for a look before the others pass it over.
	grace     = 100 * time.Millisecond
	turnLease = core.PollInterval + grace
	// longestRest bounds what a wrong clock or a damaged word can do.
	longestRest = 2 * time.Minute
)

// line implements core.Line.
type line struct {
	meta  *format.Meta
	slot  int
	waker *wake.Waker

	wasFirst  bool         // at the last Enter
	notBefore atomic.Int64 // Unix nanoseconds: it was not first before then; 0 unless it is in line

	// mu keeps the metadata mapped for a Free that has unlocked its P. It is the last lock of all.
	mu    sync.Mutex
	ended bool
}

func millis(t time.Time) uint64 { return uint64(t.UnixMilli()) }

// running reports whether a lease has time left. One with more than longest is from before
// the clock was set back.
func running(lease, now uint64, longest time.Duration) bool {
	return lease-now-1 <= uint64(longest.Milliseconds())
}

// waiting yields the slots of the peers that are in line. Within a bubble of testing/synctest
// no place runs out, since a peer there renews its lease only as the bubble's clock advances.
func (l *line) waiting(yield func(int, *format.Slot) bool) {
	slots, now, bubbled := l.meta.Slots(), millis(proc.Now()), proc.InBubble()
	for i := range slots {
		lease := slots[i].Lease.Load()
		if (bubbled && lease != 0 || running(lease, now, longestPoll+2*grace)) && !yield(i, &slots[i]) {
			return
		}
	}
}

// Enter shows what this peer's waiters want.
// It returns whether the peer is first in line, and when it must enter again.
func (l *line) Enter(d core.Demand) (first bool, poll time.Duration) {
	mine, ahead, length := uint64(d.Since.UnixMicro()), 0, 0
	for i, s := range l.waiting {
		if theirs := s.Since.Load(); i != l.slot && (theirs < mine || theirs == mine && i < l.slot) {
			ahead++
		}
		length++
	}
	s, now := &l.meta.Header.Slots[l.slot], proc.Now()
	poll = pollFor(ahead, length, now)
	s.Since.Store(mine)
	s.Least.Store(uint64(d.Least))
	s.Waiters.Write(uint64(d.Calls))
	s.Wanted.Write(uint64(d.Bytes))
	s.Lease.Store(millis(now.Add(poll + grace)))
	if ahead > 0 || !l.wasFirst {
		l.notBefore.Store(now.UnixNano())
	}
	l.wasFirst = ahead == 0
	return l.wasFirst, poll
}

// pollFor returns how long a peer may sleep with so many ahead of it, in a line of some length.
// Those far back poll some fifty times a second between them, however many they are. They do
// so on common ticks, since waking a processor costs more than a look does.
func pollFor(ahead, length int, now time.Time) time.Duration {
	const tick = 2 * core.PollInterval
	longest := max(shortLinePoll, time.Duration(length)*pollPerPeer)
	if poll := time.Duration(1+ahead*ahead) * core.PollInterval; poll <= longest/2 {
		return poll
	}
	return now.Add(longest - rand.N(longest/2)).Truncate(tick).Sub(now)
}

// skipsLockTests reports whether this peer is in line and need not test the others' locks, as it last
// did at tested. That costs more than all else in a look, so it is left to one that stays first.
func (l *line) skipsLockTests(tested time.Time) bool {
	since := l.notBefore.Load()
	return since != 0 && proc.Now().Sub(time.Unix(0, max(since, tested.UnixNano()))).Abs() < lockInterval
}

// first returns the first peer in line, or -1.
func (l *line) first() int {
	first, oldest := -1, uint64(0)
	for i, s := range l.waiting {
		if since := s.Since.Load(); first < 0 || since < oldest {
			first, oldest = i, since
		}
	}
	return first
}

// smallest returns the first of the peers that need least, or -1 if none needs less than this one.
func (l *line) smallest() int {
	smallest, least, oldest := -1, l.meta.Header.Slots[l.slot].Least.Load(), uint64(0)
	for i, s := range l.waiting {
		if size, since := s.Least.Load(), s.Since.Load(); size < least || size == least && since < oldest {
			smallest, least, oldest = i, size, since
		}
	}
	return smallest
}

// Pass wakes the peer that should look next, now that this one has served whom it could.
func (l *line) Pass(served bool) {
	switch first := l.first(); {
	case first == l.slot:
		l.wake(l.smallest())
	case first < 0:
	// With a long lease it does not know yet that it is first, and should poll more often.
	case served || !running(l.meta.Header.Slots[first].Lease.Load(), millis(proc.Now()), turnLease):
		l.wake(first)
	}
}

// Leave takes this peer out of the line, and ends its turn.
func (l *line) Leave() {
	l.EndTurn(0)
	l.wasFirst = false
	l.notBefore.Store(0)
	if lease := &l.meta.Header.Slots[l.slot].Lease; lease.Load() != 0 {
		lease.Store(0)
		l.wake(l.first())
	}
}

// wake wakes a peer, unless that is -1. It has only a short while to answer.
func (l *line) wake(peer int) {
	if peer == l.slot {
		l.waker.Wake()
	} else if peer >= 0 {
		s := &l.meta.Header.Slots[peer]
		if lease, due := s.Lease.Load(), millis(proc.Now().Add(grace)); lease > due {
			s.Lease.CAS(lease, due)
		}
		wake.Peer(&s.Wake)
	}
}

// wakeFirst may be called at any time, even after the peer has left.
func (l *line) wakeFirst() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.ended {
		l.wake(l.first())
	}
}

func (l *line) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = true
}

// TakeTurn begins or renews a turn, unless another peer has one or has called for a rest.
func (l *line) TakeTurn() bool {
	header, now := l.meta.Header, proc.Now()
	turn := header.Turn.Load()
	return !l.isOthers(turn, now, turnLease+grace) && !l.isOthers(header.Rest.Load(), now, longestRest) &&
		header.Turn.CAS(turn, l.leaseUntil(now.Add(turnLease)))
}

// EndTurn ends this peer's turn, and lets no other peer begin one for the time of rest.
func (l *line) EndTurn(rest time.Duration) {
	header := l.meta.Header
	if rest > 0 {
		header.Rest.Store(l.leaseUntil(proc.Now().Add(rest)))
	}
	if turn := header.Turn.Load(); turn != 0 && int(turn%format.MaxPeers) == l.slot {
		header.Turn.CAS(turn, 0)
	}
}

// HeldBack reports whether another peer has a turn. It clears one that has run out, which
// would keep AllocContext off its fast path.
func (l *line) HeldBack() bool {
	cell := &l.meta.Header.Turn
	turn := cell.Load()
	if turn != 0 && !running(turn/format.MaxPeers, millis(proc.Now()), turnLease+grace) {
		cell.CAS(turn, 0)
		return false
	}
	return turn != 0 && int(turn%format.MaxPeers) != l.slot
}

// leaseUntil returns a word for the header's Turn or Rest.
func (l *line) leaseUntil(end time.Time) uint64 { return millis(end)*format.MaxPeers + uint64(l.slot) }

// isOthers reports whether such a word is another peer's, and has time left.
func (l *line) isOthers(word uint64, now time.Time, longest time.Duration) bool {
	return int(word%format.MaxPeers) != l.slot && running(word/format.MaxPeers, millis(now), longest)
}
