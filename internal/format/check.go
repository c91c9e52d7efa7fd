package format

import (
	"fmt"

	"github.com/mcapool/mcapool/mpool"
)

// maxProblems bounds a report on metadata that is all garbage.
const maxProblems = 100

// checker states the heap's invariants. It only reads, and peers may be at work,
// stopped or dead meanwhile: a problem counts only if the words involved, whose
// versions never repeat, are the same when read again.
type checker struct {
	r        *Meta
	quiet    bool // no call is in progress, and no peer has died in one
	problems []string
	shared   map[int]BlockWord // by offset: shared blocks whose record has not been seen
	messages map[int]int       // by offset: the messages that wait
	names    map[int]int       // by offset
}

// Check returns the invariants that do not hold.
func (r *Meta) Check(areas Areas, quiet bool) []string {
	c := checker{r: r, quiet: quiet, shared: map[int]BlockWord{}, messages: map[int]int{}, names: map[int]int{}}
	c.checkHeader()
	if areas.Queues != nil {
		c.checkQueues(areas.Queues)
	}
	if areas.Names != nil {
		c.checkNames(areas.Names)
	}
	for u := 0; u < r.NumUnits() && len(c.problems) < maxProblems; u++ {
		c.checkUnit(r.SpanFrom(u))
	}
	records := r.Records()
	for i := range records {
		c.checkRecord(i, &records[i])
	}
	for offset, w := range c.shared {
		c.report(r.Entry(w.Class(), offset).Load() == w, "the block at offset %d is shared, but no record names it", offset)
	}
	return c.problems
}

func (c *checker) report(confirmed bool, format string, args ...any) {
	if confirmed && len(c.problems) < maxProblems {
		c.problems = append(c.problems, fmt.Sprintf(format, args...))
	}
}

// absent reports whether no peer, living or dead, has the slot.
func (c *checker) absent(peer int) bool { return !c.r.Header.Slots[peer].Occupied() }

func (c *checker) checkHeader() {
	h := c.r.Header
	c.report(!c.r.private && sizeIn(h.size.Load()) < c.r.least<<UnitShift, "the header has the size word %#x", h.size.Load())
	c.report(h.SlotsUsed.Load() > MaxPeers, "the header counts %d slots, of %d", h.SlotsUsed.Load(), MaxPeers)
	c.report(h.recordsUsed.Load() > uint64(len(c.r.Record)), "the header counts %d records, of %d", h.recordsUsed.Load(), len(c.r.Record))
	for i := range h.Slots {
		c.report(h.Slots[i].Occupied() && uint64(i) >= h.SlotsUsed.Load(), "slot %d is occupied, but past the header's count", i)
	}
}

func (c *checker) checkUnit(s Span) {
	r, u := c.r, s.Head
	switch s.Word.State() {
	case UnitVacant:
		c.report(r.Used.Has(u) && s.Current(), "unit %d is vacant, but marked as used", u)
		for offset := s.Start(); offset < s.Start()+UnitSize; offset += 4096 {
			w := r.Entry(ClassOf(4096), offset).Load()
			c.report(w.State() != blockClosed && s.Current(), "unit %d is vacant, but has the block word %#x", u, uint64(w))
		}
	case UnitTail:
		head := r.SpanAt(u)
		state := head.Word.State()
		owned := head.Head < u && (state == UnitClaimed || state == UnitBusy || state == unitOpen && u < head.Head+head.Units())
		c.report(!owned && s.Current(), "unit %d is a tail that no head accounts for", u)
	case UnitClaimed, UnitBusy:
		c.report(c.absent(s.Word.Peer()) && s.Current(), "unit %d is claimed by peer %d, which is not attached", u, s.Word.Peer())
		c.report(s.Word.State() == UnitBusy && !s.HasBlocks(), "unit %d has the impossible word %#x", u, uint64(s.Word))
		if s.HasBlocks() {
			c.checkBlocks(s)
		}
	case unitOpen:
		if c.report(!s.HasBlocks(), "unit %d has the impossible word %#x", u, uint64(s.Word)); s.HasBlocks() {
			c.checkSpan(s)
		}
	default:
		c.report(true, "unit %d has the impossible word %#x", u, uint64(s.Word))
	}
}

func (c *checker) checkSpan(s Span) {
	r, end := c.r, s.Head+s.Units()
	c.report(s.Length() < s.Units() && s.Current(), "the span at unit %d lacks some of its %d units", s.Head, s.Units())
	c.report(r.Used.NextClear(s.Head, end) < end && s.Current(), "the span at unit %d is not marked as used", s.Head)
	c.report(r.Backed.NextClear(s.Head, end) < end && s.Current(), "the span at unit %d has pages that are not committed", s.Head)
	if hasFree := c.checkBlocks(s); hasFree && c.quiet {
		findable := r.Dirty.NextSet(s.Head, end) < end || r.Room(s.Class()).Has(s.Head)
		c.report(!findable, "the span at unit %d has a free block, but is neither dirty nor on offer", s.Head)
	}
}

func (c *checker) checkBlocks(s Span) (hasFree bool) {
	for offset, e := range s.Blocks() {
		w := e.Load()
		state, problem := w.State(), ""
		switch {
		case !s.Open() && !w.Live():
		case state == blockClosed || state > blockWithheld:
			problem = "is in no state that a span allows"
		case s.Open() && !s.AllowsClass(w.Class()):
			problem = "is not of its span's class"
		case w.Owned() && c.absent(w.Peer()):
			problem = fmt.Sprintf("is held by peer %d, which is not attached", w.Peer())
		case state == BlockTransit && s.Open() && s.SizeOf(e.LoadNote()) == 0:
			problem = "has a size that does not fit it"
		case w.Queued() && c.quiet && c.messages[offset] != 1:
			problem = fmt.Sprintf("is queued, but %d messages name it", c.messages[offset])
		case state == BlockShared && !w.Queued():
			c.shared[offset] = w
		}
		hasFree = hasFree || w.Available()
		if problem != "" {
			c.report(e.Load() == w && s.Current(), "the block at offset %d, with the word %#x, %s", offset, uint64(w), problem)
		}
	}
	return hasFree
}

func (c *checker) checkRecord(i int, rec *Record) {
	r, control := c.r, rec.Load()
	offset, w, size := rec.Offset.Load(), BlockWord(rec.Word.Load()), rec.Size.Load()
	if c.shared[int(offset)] == w {
		delete(c.shared, int(offset))
	}
	switch control.State() {
	case RecordUnused:
		c.report(w != 0 && rec.Load() == control, "record %d is unused, but names a block", i)
	case RecordOwned:
		c.report(c.absent(control.Peer()) && rec.Load() == control, "record %d is owned by peer %d, which is not attached", i, control.Peer())
	case RecordOpen:
		valid := w.State() == BlockShared && offset < uint64(r.Size())
		if valid {
			s := r.SpanAt(int(offset >> UnitShift))
			valid = s.StartsBlock(int(offset)) && r.Entry(w.Class(), int(offset)).Load() == w &&
				size > 0 && (size <= uint64(s.BlockSize()) || !s.Open())
		}
		c.report(!valid && rec.Load() == control, "record %d names a block at offset %d that is not shared as it says", i, offset)
		messages, names := c.messages[int(offset)], c.names[int(offset)]
		counts := func(count *Count, n int) bool { return count.Load().Count() == n && count.Load().Changer() < 0 }
		c.report(c.quiet && (messages+names == 0 || !counts(&rec.Messages, messages) || !counts(&rec.Stored, names)),
			"record %d is open and has the counts %#x and %#x, but no peer is attached, and %d messages and %d names have its block",
			i, uint64(rec.Messages.Load()), uint64(rec.Stored.Load()), messages, names)
	default:
		c.report(true, "record %d has the impossible word %#x", i, uint64(control))
	}
	holders := rec.HolderSet()
	for peer := holders.NextSet(0, MaxPeers); peer < MaxPeers; peer = holders.NextSet(peer+1, MaxPeers) {
		work := &r.Header.Slots[peer].Work // it moves whenever a peer leaves the slot
		before := work.Load()
		c.report(c.absent(peer) && holders.Has(peer) && c.absent(peer) && work.Load() == before,
			"record %d lists peer %d, which is not attached", i, peer)
	}
}

func Damaged(format string, args ...any) error {
	return fmt.Errorf("%w: the pool's metadata is damaged: %s", mpool.ErrCorrupt, fmt.Sprintf(format, args...))
}
