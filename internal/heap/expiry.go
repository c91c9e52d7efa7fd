package heap

import (
	"math"
	"time"
)

const (
	// MaxTransitTTL keeps deadlines well within the range in which ticks compare.
	MaxTransitTTL = 90 * 24 * time.Hour
	// Never is the transit TTL of transfers that not even a full pool takes back.
	Never time.Duration = math.MaxInt64
)

// ValidTransitTTL reports whether a peer may have that transit TTL.
func ValidTransitTTL(ttl time.Duration) bool { return ttl >= 0 && ttl <= MaxTransitTTL || ttl == Never }

// now is the wall clock, which tests move on.
var now = time.Now

// tick is Unix time in hundredths of a second, modulo 2^32; 0 means never. It is
// the wall clock because monotonic clocks differ between time namespaces and boots.
type tick uint32

const tickLength = 10 * time.Millisecond

func tickAt(t time.Time) tick { return max(tick(t.UnixNano()/int64(tickLength)), 1) }

func (t tick) before(u tick) bool { return int32(t-u) < 0 }

// passed counts a deadline too far ahead as one that has wrapped round, as it
// does in a persistent segment that lies idle for most of a year.
func (t tick) passed() bool {
	return t != 0 && t-tickAt(now()) > tick((MaxTransitTTL+24*time.Hour)/tickLength)
}

func deadlineOf(note uint64) tick { return tick(note >> 32) }

// expectExpiry makes sure that the heap is searched once deadline has passed.
func (r *region) expectExpiry(deadline tick) {
	for {
		old := r.header.earliest.load()
		if old != 0 && !deadline.before(tick(old)) || r.header.earliest.swap(old, uint64(deadline)) {
			return
		}
	}
}

// expire frees a block in transit, if its word is still w, and counts it. The unit
// is marked dirty on both sides of the swap, since the caller may be no peer, whose
// death nobody would repair.
func (r *region) expire(offset int, w blockWord) bool {
	r.dirty.add(offset >> unitShift)
	if !r.entry(w.class(), offset).swap(w, w.freed()) {
		return false
	}
	r.dirty.add(offset >> unitShift)
	r.header.expiries.advance()
	return true
}

// expired reports whether a block with the word w is in transit, past its deadline.
func (e *entry) expired(w blockWord) bool {
	return w.state() == blockTransit && deadlineOf(e.loadNote()).passed()
}
