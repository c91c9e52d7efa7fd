package format

// A Hold is what a message or a name has of its block.
type Hold struct {
	Word    Cell // a MessageWord
	Block   Cell // the block's offset, and above that its record if it is shared
	Stamp   Cell // the block's word when the hold began, or 0 if there is no block
	Lengths Cell // of the buffer, and from HeaderShift of the header
}

const HeaderShift = 48

func (h *Hold) Load() MessageWord           { return MessageWord(h.Word.Load()) }
func (h *Hold) CAS(old, w MessageWord) bool { return h.Word.CAS(uint64(old), uint64(w)) }
func (h *Hold) Put(w MessageWord)           { h.Word.Put(uint64(w)) }

func (h *Hold) Offset() int     { return int(h.Block.Load() % MaxRegion) }
func (h *Hold) Record() int     { return int(h.Block.Load() >> OffsetBits) }
func (h *Hold) Size() int       { return int(h.Lengths.Load() % (1 << HeaderShift)) }
func (h *Hold) HeaderSize() int { return min(int(h.Lengths.Load()>>HeaderShift), MaxHeader) }

// A Block is the one that a Hold is to have. The zero value is none.
type Block struct {
	Offset, Record, Size int
	Stamp                BlockWord
}

// Describe writes all of h but its word.
func (h *Hold) Describe(b Block, headerSize int) {
	h.Block.Write(uint64(b.Record)<<OffsetBits | uint64(b.Offset))
	h.Stamp.Write(uint64(b.Stamp))
	h.Lengths.Write(uint64(headerSize)<<HeaderShift | uint64(b.Size))
}

// BlockOf returns the word that h's block has now, or 0 if there is none
// that h could be a hold on. If the block is shared, it returns the record too.
func (r *Meta) BlockOf(h *Hold) (BlockWord, *Record) {
	stamp, offset := BlockWord(h.Stamp.Load()), h.Offset()
	size, class := h.Size(), stamp.Class()
	if stamp.State() != BlockShared || size == 0 || size > r.Size()-offset || !class.Valid() || size > class.Size() && class != ExactClass {
		return 0, nil
	}
	switch w := r.Entry(class, offset).Load(); {
	case w == stamp && w.Queued():
		return w, nil
	case w == stamp.As(BlockShared):
		if records, i := r.Records(), h.Record(); i < len(records) && records[i].Names(offset, w) {
			return w, &records[i]
		}
	}
	return 0, nil
}

// Holds numbers the holds that a Count counts.
type Holds interface {
	// HoldOf returns nil if no hold has the number.
	HoldOf(id int) *Hold
}

// A Count is the messages or the names of a shared block. Recovery can tell whether a dead
// peer changed it: each change leaves the hold's number in the word, and whoever wants the word
// next first advances that hold from Writing to Written, or from Releasing to Released.
type Count struct{ cell Cell }

func (c *Count) Load() CountWord { return CountWord(c.cell.Load()) }

// Reset is for the owner of the record.
func (c *Count) Reset(n int) { c.cell.Put(uint64(c.Load().Then(n, -1))) }

// Change adds a hold that is Writing, or takes away one that is Releasing.
func (c *Count) Change(holds Holds, id, delta int) {
	for {
		w := c.Load()
		c.tell(holds, w)
		if c.cell.CAS(uint64(w), uint64(w.Then(w.Count()+delta, id))) {
			c.Confirm(holds, id)
			return
		}
	}
}

// Confirm ends a hold's change, if the count shows one.
func (c *Count) Confirm(holds Holds, id int) {
	if w := c.Load(); w.Changer() == id {
		c.tell(holds, w)
		c.cell.CAS(uint64(w), uint64(w.Then(w.Count(), -1))) // or else another hold has the count now
	}
}

// tell shows the hold that is changing the count, if there is one, that it has done so.
func (c *Count) tell(holds Holds, count CountWord) {
	h := holds.HoldOf(count.Changer())
	if h == nil {
		return
	}
	// A hold takes its number out of the count before it moves on, so w is of this change.
	if w := h.Load(); (w.State() == Writing || w.State() == Releasing) && c.Load() == count {
		h.CAS(w, w+1)
	}
}

// CountWord has 22 bits of count, then one more than the hold that is changing it,
// or 0, in 21 bits, and 21 of version.
type CountWord uint64

const (
	changerShift      = 22
	countVersionShift = changerShift + cellBits
)

func (w CountWord) Count() int   { return int(w % (1 << changerShift)) }
func (w CountWord) Changer() int { return int(w>>changerShift%(1<<cellBits)) - 1 }

// Idle reports whether no hold is counted, or is letting go.
func (w CountWord) Idle() bool { return w%(1<<countVersionShift) == 0 }

// Then returns the word that follows w. Changer is -1 for none.
func (w CountWord) Then(count, changer int) CountWord {
	return (w>>countVersionShift+1)<<countVersionShift | CountWord(changer+1)<<changerShift | CountWord(count)%(1<<changerShift)
}
