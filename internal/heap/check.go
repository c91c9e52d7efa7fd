package heap

import (
	"errors"
	"fmt"

	"github.com/mcapool/mcapool/mpool"
)

// maxProblems bounds a report on metadata that is all garbage.
const maxProblems = 100

// checker states the heap's invariants. It only reads, and peers may be at work,
// stopped or dead meanwhile: a problem counts only if the words involved, whose
// versions never repeat, are the same when read again.
type checker struct {
	r        *region
	quiet    bool // no call is in progress, and no peer has died in one
	problems []string
	shared   map[int]blockWord // by offset: shared blocks whose record has not been seen
}

func (r *region) check(quiet bool) []string {
	c := checker{r: r, quiet: quiet, shared: map[int]blockWord{}}
	c.checkHeader()
	for u := 0; u < len(r.units) && len(c.problems) < maxProblems; u++ {
		c.checkUnit(r.spanFrom(u))
	}
	records := r.records()
	for i := range records {
		c.checkRecord(i, &records[i])
	}
	for offset, w := range c.shared {
		c.report(r.entry(w.class(), offset).load() == w, "the block at offset %d is shared, but no record names it", offset)
	}
	return c.problems
}

func (c *checker) report(confirmed bool, format string, args ...any) {
	if confirmed && len(c.problems) < maxProblems {
		c.problems = append(c.problems, fmt.Sprintf(format, args...))
	}
}

// absent reports whether no peer, living or dead, has the slot.
func (c *checker) absent(peer int) bool { return !c.r.header.slots[peer].occupied() }

func (c *checker) checkHeader() {
	h := c.r.header
	c.report(h.slotsUsed.load() > MaxPeers, "the header counts %d slots, of %d", h.slotsUsed.load(), MaxPeers)
	c.report(h.recordsUsed.load() > uint64(len(c.r.record)), "the header counts %d records, of %d", h.recordsUsed.load(), len(c.r.record))
	for i := range h.slots {
		c.report(h.slots[i].occupied() && uint64(i) >= h.slotsUsed.load(), "slot %d is occupied, but past the header's count", i)
	}
}

func (c *checker) checkUnit(s span) {
	r, u := c.r, s.head
	switch s.word.state() {
	case unitVacant:
		c.report(r.used.has(u) && s.current(), "unit %d is vacant, but marked as used", u)
		for offset := s.start(); offset < s.start()+UnitSize; offset += 4096 {
			w := r.entry(classOf(4096), offset).load()
			c.report(w.state() != blockClosed && s.current(), "unit %d is vacant, but has the block word %#x", u, uint64(w))
		}
	case unitTail:
		head := r.spanAt(u)
		state := head.word.state()
		owned := head.head < u && (state == unitClaimed || state == unitBusy || state == unitOpen && u < head.head+head.units())
		c.report(!owned && s.current(), "unit %d is a tail that no head accounts for", u)
	case unitClaimed, unitBusy:
		c.report(c.absent(s.word.peer()) && s.current(), "unit %d is claimed by peer %d, which is not attached", u, s.word.peer())
		c.report(s.word.state() == unitBusy && !s.cut(), "unit %d has the impossible word %#x", u, uint64(s.word))
		if s.cut() {
			c.checkBlocks(s)
		}
	case unitOpen:
		if c.report(!s.cut(), "unit %d has the impossible word %#x", u, uint64(s.word)); s.cut() {
			c.checkSpan(s)
		}
	default:
		c.report(true, "unit %d has the impossible word %#x", u, uint64(s.word))
	}
}

func (c *checker) checkSpan(s span) {
	r, end := c.r, s.head+s.units()
	c.report(s.length() < s.units() && s.current(), "the span at unit %d lacks some of its %d units", s.head, s.units())
	c.report(r.used.nextClear(s.head, end) < end && s.current(), "the span at unit %d is not marked as used", s.head)
	c.report(r.backed.nextClear(s.head, end) < end && s.current(), "the span at unit %d has pages that are not committed", s.head)
	if hasFree := c.checkBlocks(s); hasFree && c.quiet {
		findable := r.dirty.nextSet(s.head, end) < end || r.room(s.class()).has(s.head)
		c.report(!findable, "the span at unit %d has a free block, but is neither dirty nor on offer", s.head)
	}
}

func (c *checker) checkBlocks(s span) (hasFree bool) {
	for offset, e := range s.blocks() {
		w := e.load()
		state, problem := w.state(), ""
		switch {
		case !s.open() && !w.live():
		case state == blockClosed || state > blockWithheld:
			problem = "is in no state that a span allows"
		case s.open() && !s.admits(w.class()):
			problem = "is not of its span's class"
		case w.owned() && c.absent(w.peer()):
			problem = fmt.Sprintf("is held by peer %d, which is not attached", w.peer())
		case state == blockTransit && s.open() && s.sizeOf(e.loadNote()) == 0:
			problem = "has a size that does not fit it"
		case state == blockShared:
			c.shared[offset] = w
		}
		hasFree = hasFree || state == blockFree
		if problem != "" {
			c.report(e.load() == w && s.current(), "the block at offset %d, with the word %#x, %s", offset, uint64(w), problem)
		}
	}
	return hasFree
}

func (c *checker) checkRecord(i int, rec *record) {
	r, control := c.r, rec.load()
	offset, w, size := rec.offset.load(), blockWord(rec.word.load()), rec.size.load()
	if c.shared[int(offset)] == w {
		delete(c.shared, int(offset))
	}
	switch control.state() {
	case recordUnused:
		c.report(w != 0 && rec.load() == control, "record %d is unused, but names a block", i)
	case recordOwned:
		c.report(c.absent(control.peer()) && rec.load() == control, "record %d is owned by peer %d, which is not attached", i, control.peer())
	case recordOpen:
		valid := w.state() == blockShared && offset < uint64(r.size())
		if valid {
			s := r.spanAt(int(offset >> unitShift))
			valid = s.startsBlock(int(offset)) && r.entry(w.class(), int(offset)).load() == w &&
				size > 0 && (size <= uint64(s.blockSize()) || !s.open())
		}
		c.report(!valid && rec.load() == control, "record %d names a block at offset %d that is not shared as it says", i, offset)
		c.report(c.quiet, "record %d is open, but no peer is attached to hold its block", i)
	default:
		c.report(true, "record %d has the impossible word %#x", i, uint64(control))
	}
	holders := rec.holderSet()
	for peer := holders.nextSet(0, MaxPeers); peer < MaxPeers; peer = holders.nextSet(peer+1, MaxPeers) {
		work := &r.header.slots[peer].work // it moves whenever a peer leaves the slot
		before := work.load()
		c.report(c.absent(peer) && holders.has(peer) && c.absent(peer) && work.load() == before,
			"record %d lists peer %d, which is not attached", i, peer)
	}
}

// Check verifies a heap on which no call is in progress. Errors match mpool.ErrCorrupt.
func Check(h *Heap) error {
	if err := h.lock(); err != nil {
		return err
	}
	defer h.mu.Unlock()
	var errs []error
	for _, r := range h.allRegions() {
		for _, problem := range r.check(h.segment == nil) {
			errs = append(errs, fmt.Errorf("%w: %s", mpool.ErrCorrupt, problem))
		}
	}
	return errors.Join(errs...)
}
