package format

import (
	"math"
	"time"

	"github.com/mcapool/mcapool/internal/clock"
	"github.com/mcapool/mcapool/internal/proc"
)

const (
	// MaxTransitTTL keeps deadlines well within the range in which ticks compare.
	MaxTransitTTL = 90 * 24 * time.Hour
	// Never is the transit TTL of transfers that not even a full pool takes back.
	Never time.Duration = math.MaxInt64
)

// ValidTransitTTL reports whether a peer may have that transit TTL.
func ValidTransitTTL(ttl time.Duration) bool { return ttl >= 0 && ttl <= MaxTransitTTL || ttl == Never }

// The wall clock, which tests move on.
var (
	Now       = proc.Now
	UnixMilli = clock.UnixMilli // cheaper, for the times that every transfer and import leaves
)

// Tick is Unix time in hundredths of a second, modulo 2^32; 0 means never. It is
// the wall clock because monotonic clocks differ between time namespaces and boots.
type Tick uint32

const tickLength = 10 * time.Millisecond

func tickAt(t time.Time) Tick { return max(Tick(t.UnixNano()/int64(tickLength)), 1) }

func (t Tick) before(u Tick) bool { return int32(t-u) < 0 }

// Passed counts a deadline too far ahead as one that has wrapped round, as it
// does in a persistent segment that lies idle for most of a year.
func (t Tick) Passed() bool {
	return t != 0 && t-tickAt(Now()) > Tick((MaxTransitTTL+24*time.Hour)/tickLength)
}

func DeadlineOf(note uint64) Tick { return Tick(note >> 32) }

// ExpectExpiry makes sure that the heap is searched once deadline has passed.
func (r *Meta) ExpectExpiry(deadline Tick) {
	for {
		old := r.Header.Earliest.Load()
		if old != 0 && !deadline.before(Tick(old)) || r.Header.Earliest.CAS(old, uint64(deadline)) {
			return
		}
	}
}

// Expire frees a block in transit, if its word is still w, and counts it. The unit
// is marked dirty on both sides of the compare-and-swap, since the caller may be no peer, whose
// death nobody would repair.
func (r *Meta) Expire(offset int, w BlockWord) bool {
	r.Dirty.Add(offset >> UnitShift)
	if !r.Entry(w.Class(), offset).CAS(w, w.Freed()) {
		return false
	}
	r.Dirty.Add(offset >> UnitShift)
	r.Header.Expiries.Advance()
	return true
}

// expired reports whether a block with the word w is in transit, past its deadline.
func (e *Entry) expired(w BlockWord) bool {
	return w.State() == BlockTransit && DeadlineOf(e.LoadNote()).Passed()
}

// NoteImport writes the shared word once a second at most.
func (r *Meta) NoteImport() {
	if second := uint64(UnixMilli() / 1000); r.Header.LastImport.Load() != second {
		r.Header.LastImport.Store(second)
	}
}

// PutInTransit puts a block that the caller holds in transit, as w. The TTL may be 0 or Never.
func (r *Meta) PutInTransit(offset, size int, w BlockWord, sender SenderWord, ttl time.Duration) {
	var deadline Tick
	if ttl > 0 && ttl != Never {
		deadline = tickAt(Now().Add(ttl))
	}
	e := r.Entry(w.Class(), offset)
	e.Note = uint64(deadline)<<32 | uint64(uint32(size))
	r.sender(w.Class(), offset).prepare(uint64(sender | sentAt(UnixMilli())))
	if deadline == 0 {
		e.Word.Put(uint64(w))
		return
	}
	e.Word.Store(uint64(w))
	r.ExpectExpiry(deadline)
}
