package heap

import (
	"cmp"
	"iter"
	"unsafe"
)

// span is a head's word as it was read at some moment.
type span struct {
	r    *region
	head int
	word unitWord
}

func (r *region) spanFrom(head int) span { return span{r, head, r.unit(head)} }

// spanAt returns the span that unit u belongs to. Unless the caller holds a
// block there, the answer may be out of date, or no span at all.
func (r *region) spanAt(u int) span {
	s := r.spanFrom(u)
	if s.word.state() == unitTail && s.word.count() <= u {
		return r.spanFrom(u - s.word.count())
	}
	return s
}

func (s span) class() class  { return s.word.class() }
func (s span) units() int    { return s.word.count() }
func (s span) start() int    { return s.head << unitShift }
func (s span) current() bool { return s.r.unit(s.head) == s.word }

// cut reports whether s has blocks. Any word that passes is safe to walk.
func (s span) cut() bool {
	state, c, n := s.word.state(), s.class(), s.units()
	return (state == unitOpen || state == unitBusy) && c.valid() &&
		n > 0 && s.head+n <= len(s.r.units) && c.size() <= n<<unitShift
}

func (s span) open() bool { return s.word.state() == unitOpen && s.cut() }

func (s span) blockSize() int {
	if s.class() == exactClass {
		return s.units() << unitShift
	}
	return s.class().size()
}

// blocks yields the offset and entry of each block of a cut span.
func (s span) blocks() iter.Seq2[int, *entry] {
	return func(yield func(int, *entry) bool) {
		size, c := s.blockSize(), s.class()
		last := s.start() + s.units()<<unitShift - size
		for offset := s.start(); offset <= last; offset += size {
			if !yield(offset, s.r.entry(c, offset)) {
				return
			}
		}
	}
}

// startsBlock reports whether a block of s starts at offset.
func (s span) startsBlock(offset int) bool {
	within := offset - s.start()
	return s.cut() && within >= 0 && within%s.blockSize() == 0 && within+s.blockSize() <= s.units()<<unitShift
}

// admits reports whether a block word's class suits s. A span that Realloc was
// resizing is exact, while its block may have kept a class.
func (s span) admits(c class) bool {
	return c == s.class() || s.class() == exactClass && c.valid() && c.whole() && c.size() <= s.blockSize()
}

// sizeOf returns the size asked for a block of s, from the note's low 32 bits.
func (s span) sizeOf(note uint64) int {
	return max(s.blockSize()-int(uint32(s.blockSize())-uint32(note)), 0)
}

// spans yields each span that has a head, in whatever state. It does not miss
// one that exists throughout the walk.
func (r *region) spans() iter.Seq[span] {
	return func(yield func(span) bool) {
		for u := 0; u < len(r.units); u++ {
			s := r.spanFrom(u)
			if state := s.word.state(); state == unitVacant || state == unitTail {
				continue
			}
			if !yield(s) {
				return
			}
			if s.open() {
				u += s.units() - 1
			}
		}
	}
}

// become moves a span that the caller owns to another state.
func (s *span) become(state unitWord, peer int, c class, units int) {
	s.word = s.word.then(state, peer, c, units)
	s.r.units[s.head].store(uint64(s.word))
}

// occupy makes an open span busy in peer's name, unless it has changed.
func (s *span) occupy(peer int, c class, units int) bool {
	busy := s.word.then(unitBusy, peer, c, units)
	if !s.open() || !s.r.units[s.head].swap(uint64(s.word), uint64(busy)) {
		return false
	}
	s.word = busy
	return true
}

// claim takes vacant units in peer's name. If one is taken, it gives the others
// back and returns that unit as the obstacle.
func (r *region) claim(peer, head, units int) (s span, obstacle int, ok bool) {
	s = r.spanFrom(head)
	claimed := s.word.then(unitClaimed, peer, 0, units)
	if s.word.state() != unitVacant || !r.units[head].swap(uint64(s.word), uint64(claimed)) {
		return s, head, false
	}
	s.word = claimed
	if got := s.claimTails(1, units); got < units {
		s.release()
		return s, head + got, false
	}
	r.used.setRange(head, head+units)
	return s, 0, true
}

// claimTails extends s from have units towards want, and returns how far it got.
func (s span) claimTails(have, want int) int {
	for ; have < want; have++ {
		w := s.r.unit(s.head + have)
		if w.state() != unitVacant || !s.r.units[s.head+have].swap(uint64(w), uint64(w.then(unitTail, 0, 0, have))) {
			break
		}
	}
	return have
}

// length counts the units that do belong to s, whatever its head intends.
func (s span) length() int {
	n := 1
	for ; s.head+n < len(s.r.units); n++ {
		if w := s.r.unit(s.head + n); w.state() != unitTail || w.count() != n {
			break
		}
	}
	return n
}

// releaseTails cuts s down to keep units.
func (s span) releaseTails(keep int) {
	end := s.head + s.length()
	s.r.used.clearRange(s.head+keep, end)
	for u := end - 1; u >= s.head+keep; u-- {
		s.r.units[u].store(uint64(s.r.unit(u).then(unitVacant, 0, 0, 0)))
	}
}

// release makes a claimed span vacant.
func (s span) release() {
	s.releaseTails(1)
	s.r.used.clear(s.head)
	s.become(unitVacant, 0, 0, 0)
	s.r.header.releases.advance()
}

// commitTables calls commit for the parts of a segment's metadata that s needs as a
// span of class c, and that are not backed from the start. Such a span is one unit.
func (s span) commitTables(c class, commit func(offset, size int) error) error {
	t := classes[c].table
	if t == largeTable {
		return nil
	}
	const entrySize = int(unsafe.Sizeof(entry{}))
	first, blocks := s.head<<tableShift[t], UnitSize/c.size()
	if err := commit(s.r.layout.tables[t]+first*entrySize, blocks*entrySize); err != nil {
		return err
	}
	return commit(s.r.layout.senders[t]+first*8, blocks*8)
}

// openBlocks frees the closed blocks of a busy span.
func (s span) openBlocks() {
	for _, e := range s.blocks() {
		if w := e.load(); w.state() == blockClosed {
			w = cmp.Or(w, s.r.newest) // an entry that was released has forgotten its generation
			e.word.prepare(uint64(w.inClass(s.class()).as(blockFree)))
		}
	}
}

// publish opens a busy span to all peers.
func (s *span) publish() {
	s.become(unitOpen, 0, s.class(), s.units())
	s.r.dirty.add(s.head)
}

// retire makes a busy span vacant. On meeting a live block it publishes the span
// again and reports false.
func (s span) retire() bool {
	for _, e := range s.blocks() {
		for w := e.load(); w.state() != blockClosed; w = e.load() {
			if w.live() {
				s.openBlocks()
				s.publish()
				return false
			}
			if closed := w.next().as(blockClosed); e.swap(w, closed) && s.r.idle != nil {
				s.r.noteGeneration(closed)
			}
		}
	}
	// A busy head would send recovery to entries that go with the tails.
	s.become(unitClaimed, s.word.peer(), 0, s.units())
	s.release()
	return true
}

// offer announces that s has a free block.
func (s span) offer() {
	s.r.room(s.class()).add(s.head)
	s.r.header.offers[s.class()].advance()
}

// withdraw takes the span at head off offer. A free block must stay within reach
// of a sweep: if the caller stops here, and if a sweep runs meanwhile.
func (r *region) withdraw(c class, head int) {
	r.dirty.add(head)
	r.room(c).clear(head)
	r.dirty.add(head)
}

// nextOffer returns the head of a span on offer, going round from the last one.
func (r *region) nextOffer(c class) (head int, ok bool) {
	offers := r.header.offers[c].load()
	if offers == r.offersSeen[c].Load() {
		return 0, false
	}
	room, last, end := r.room(c), int(r.lastOffer[c].Load()), len(r.units)
	if head = room.nextSet(last, end); head == end {
		if head = room.nextSet(0, last); head == last {
			r.offersSeen[c].Store(offers)
			return 0, false
		}
	}
	r.lastOffer[c].Store(int32(head))
	return head, true
}
