package format

import (
	"cmp"
	"iter"
	"unsafe"
)

// Span is a head's word as it was read at some moment.
type Span struct {
	Meta *Meta
	Head int
	Word UnitWord
}

func (r *Meta) SpanFrom(head int) Span { return Span{r, head, r.Unit(head)} }

// SpanAt returns the span that unit u belongs to. Unless the caller holds a
// block there, the answer may be out of date, or no span at all.
func (r *Meta) SpanAt(u int) Span {
	w := UnitWord(r.Units[u].v.Load())
	if n := w.Count(); w&stateMask == UnitTail && n <= u {
		u -= n
		w = UnitWord(r.Units[u].v.Load())
	}
	return Span{r, u, w}
}

func (s Span) Class() Class  { return s.Word.class() }
func (s Span) Units() int    { return s.Word.Count() }
func (s Span) Start() int    { return s.Head << UnitShift }
func (s Span) Current() bool { return s.Meta.Unit(s.Head) == s.Word }

// HasBlocks reports whether s has blocks. Any word that passes is safe to walk.
func (s Span) HasBlocks() bool {
	state, c, n := s.Word.State(), s.Class(), s.Units()
	return (state == unitOpen || state == UnitBusy) && c.Valid() &&
		n > 0 && s.Head+n <= s.Meta.NumUnits() && c.Size() <= n<<UnitShift
}

func (s Span) Open() bool { return s.Word.State() == unitOpen && s.HasBlocks() }

func (s Span) BlockSize() int {
	if s.Class() == ExactClass {
		return s.Units() << UnitShift
	}
	return s.Class().Size()
}

// Blocks yields the offset and entry of each block of a cut span.
func (s Span) Blocks() iter.Seq2[int, *Entry] {
	return func(yield func(int, *Entry) bool) {
		size, c := s.BlockSize(), s.Class()
		last := s.Start() + s.Units()<<UnitShift - size
		for offset := s.Start(); offset <= last; offset += size {
			if !yield(offset, s.Meta.Entry(c, offset)) {
				return
			}
		}
	}
}

// StartsBlock reports whether a block of s starts at offset.
func (s Span) StartsBlock(offset int) bool {
	within := offset - s.Start()
	return s.HasBlocks() && within >= 0 && within%s.BlockSize() == 0 && within+s.BlockSize() <= s.Units()<<UnitShift
}

// MayStartBlock is a faster StartsBlock for an open span, and an offset within it. It is false for an
// exact span, and true of the span's unused end, whose entry has no live block of the class.
func (s Span) MayStartBlock(offset int) bool {
	return s.Word.State() == unitOpen && s.Class().divides(offset-s.Start())
}

// AllowsClass reports whether a block word's class suits s. A span that Realloc was
// resizing is exact, while its block may have kept a class.
func (s Span) AllowsClass(c Class) bool {
	return c == s.Class() || s.Class() == ExactClass && c.Valid() && c.Whole() && c.Size() <= s.BlockSize()
}

// SizeOf returns the size asked for a block of s, from the note's low 32 bits.
func (s Span) SizeOf(note uint64) int {
	return max(s.BlockSize()-int(uint32(s.BlockSize())-uint32(note)), 0)
}

// Spans yields each span that has a head, in whatever state. It does not miss
// one that exists throughout the walk.
func (r *Meta) Spans() iter.Seq[Span] {
	return func(yield func(Span) bool) {
		for u := 0; u < r.NumUnits(); u++ {
			s := r.SpanFrom(u)
			if state := s.Word.State(); state == UnitVacant || state == UnitTail {
				continue
			}
			if !yield(s) {
				return
			}
			if s.Open() {
				u += s.Units() - 1
			}
		}
	}
}

// BlockSpans yields those of Spans that have blocks.
func (r *Meta) BlockSpans() iter.Seq[Span] {
	return func(yield func(Span) bool) {
		r.Spans()(func(s Span) bool { return !s.HasBlocks() || yield(s) })
	}
}

// SetState moves a span that the caller owns to another state.
func (s *Span) SetState(state UnitWord, peer int, c Class, units int) {
	s.Word = s.Word.Then(state, peer, c, units)
	s.Meta.Units[s.Head].Store(uint64(s.Word))
}

// MakeBusy makes an open span busy in peer's name, unless it has changed.
func (s *Span) MakeBusy(peer int, c Class, units int) bool {
	busy := s.Word.Then(UnitBusy, peer, c, units)
	if !s.Open() || !s.Meta.Units[s.Head].CAS(uint64(s.Word), uint64(busy)) {
		return false
	}
	s.Word = busy
	return true
}

// Claim takes vacant units in peer's name. If one is taken, it gives the others
// back and returns that unit as the obstacle.
func (r *Meta) Claim(peer, head, units int) (s Span, obstacle int, ok bool) {
	s = r.SpanFrom(head)
	claimed := s.Word.Then(UnitClaimed, peer, 0, units)
	if s.Word.State() != UnitVacant || !r.Units[head].CAS(uint64(s.Word), uint64(claimed)) {
		return s, head, false
	}
	s.Word = claimed
	if got := s.ClaimTails(1, units); got < units {
		s.Unclaim()
		return s, head + got, false
	}
	r.Used.SetRange(head, head+units)
	return s, 0, true
}

// ClaimTails extends s from have units towards want, and returns how far it got.
func (s Span) ClaimTails(have, want int) int {
	for ; have < want; have++ {
		w := s.Meta.Unit(s.Head + have)
		if w.State() != UnitVacant || !s.Meta.Units[s.Head+have].CAS(uint64(w), uint64(w.Then(UnitTail, 0, 0, have))) {
			break
		}
	}
	return have
}

// Length counts the units that do belong to s, whatever its head intends.
func (s Span) Length() int {
	n := 1
	for ; s.Head+n < s.Meta.NumUnits(); n++ {
		if w := s.Meta.Unit(s.Head + n); w.State() != UnitTail || w.Count() != n {
			break
		}
	}
	return n
}

// ReleaseTails cuts s down to keep units, of which the rest may have been written to.
func (s Span) ReleaseTails(keep int) {
	s.Meta.Touched.SetRange(s.Head+keep, s.Head+s.Length())
	s.unclaimTails(keep)
}

func (s Span) unclaimTails(keep int) {
	end := s.Head + s.Length()
	s.Meta.Used.ClearRange(s.Head+keep, end)
	for u := end - 1; u >= s.Head+keep; u-- {
		s.Meta.Units[u].Store(uint64(s.Meta.Unit(u).Then(UnitVacant, 0, 0, 0)))
	}
}

// Release makes a claimed span vacant.
func (s Span) Release() {
	s.Meta.Touched.SetRange(s.Head, s.Head+s.Length())
	s.Unclaim()
}

// Unclaim is Release for a span that has had no block.
func (s Span) Unclaim() {
	s.unclaimTails(1)
	s.Meta.Used.Clear(s.Head)
	s.SetState(UnitVacant, 0, 0, 0)
	s.Meta.Header.Releases.Advance()
}

// Absorb makes next, a busy span of one block that lies just after the claimed span s, a
// part of s. The block's word is closed, so the caller must hold it alone.
//
// Each unit first becomes a claimed head of its own, from the top down, so that no tail
// is ever without its head.
func (s Span) Absorb(next Span) {
	r, peer, units := s.Meta, s.Word.Peer(), next.Length()
	e := r.Entry(ExactClass, next.Start())
	e.Word.Store(uint64(e.Load().Freed().As(blockClosed)))
	r.noteGeneration(e.Load())
	for u := next.Head + units - 1; u >= next.Head; u-- {
		r.Units[u].Store(uint64(r.Unit(u).Then(UnitClaimed, peer, 0, 1)))
	}
	for u := next.Head; u < next.Head+units; u++ {
		r.Units[u].Store(uint64(r.Unit(u).Then(UnitTail, 0, 0, u-s.Head)))
	}
}

// CommitTables calls commit for the parts of a segment's metadata that s needs as a
// span of class c, and that are not backed from the start. Such a span is one unit.
func (s Span) CommitTables(c Class, commit func(offset, size int) error) error {
	t := classes[c].table
	if t == largeTable {
		return nil
	}
	const entrySize = int(unsafe.Sizeof(Entry{}))
	first, blocks := s.Head<<tableShift[t], UnitSize/c.Size()
	if err := commit(s.Meta.layout.tables[t]+first*entrySize, blocks*entrySize); err != nil {
		return err
	}
	return commit(s.Meta.layout.senders[t]+first*8, blocks*8)
}

// OpenBlocks frees the closed blocks of a busy span. Use is FirstUse if the span is new, and else 0.
func (s Span) OpenBlocks(use BlockWord) {
	for _, e := range s.Blocks() {
		if w := e.Load(); w.State() == blockClosed {
			w = cmp.Or(w, s.Meta.newest) // an entry that was released has forgotten its generation
			e.Word.prepare(uint64(w.InClass(s.Class()).As(BlockFree) | use))
		}
	}
}

// Publish opens a busy span to all peers.
func (s *Span) Publish() {
	s.SetState(unitOpen, 0, s.Class(), s.Units())
	s.Meta.Dirty.Add(s.Head)
}

// Retire makes a busy span vacant. On meeting a live block it publishes the span
// again and reports false.
func (s Span) Retire() bool {
	for _, e := range s.Blocks() {
		for w := e.Load(); w.State() != blockClosed; w = e.Load() {
			if !w.Unused() {
				s.OpenBlocks(0)
				s.Publish()
				return false
			}
			if closed := w.Next().As(blockClosed); e.CAS(w, closed) {
				s.Meta.noteGeneration(closed)
			}
		}
	}
	// A busy head would send recovery to entries that go with the tails.
	s.SetState(UnitClaimed, s.Word.Peer(), 0, s.Units())
	s.Release()
	return true
}

// Offer announces that s has a free block.
func (s Span) Offer() {
	s.Meta.Room(s.Class()).Add(s.Head)
	s.Meta.Header.Offers[s.Class()].Advance()
}

// Withdraw takes the span at head off offer. A free block must stay within reach
// of a sweep: if the caller stops here, and if a sweep runs meanwhile.
func (r *Meta) Withdraw(c Class, head int) {
	r.Dirty.Add(head)
	r.Room(c).Clear(head)
	r.Dirty.Add(head)
}

// Empty reports whether s is open and has no live block.
func (s Span) Empty() bool {
	if !s.Open() {
		return false
	}
	for _, e := range s.Blocks() {
		if e.Load().Live() {
			return false
		}
	}
	return true
}

// FreeAndOffer frees a block if its word is w, and makes it easy for any peer to find.
// It reports whether that made its unit dirty.
func (r *Meta) FreeAndOffer(offset int, w BlockWord) bool {
	if !r.Entry(w.Class(), offset).CAS(w, w.Freed()) {
		return false
	}
	r.OfferBlock(offset)
	return r.Dirty.Add(offset >> UnitShift)
}
