package format

// Contents is what a persistent segment keeps while it has no peer. A migration
// reads it from an earlier format.
type Contents struct {
	Backed     []uint64 // a bit for each unit
	Spans      []StoredSpan
	Recoveries int64
}

// StoredSpan is a span with blocks in transit. Spans do not overlap.
type StoredSpan struct {
	Head, Units, Class int
	Blocks             []StoredBlock
}

// StoredBlock is a block in transit. Its handle has its offset and its word.
type StoredBlock struct {
	Offset     int
	Word, Note uint64
}

// Restore fills new metadata, whose fixed part is backed. Commit backs more of it.
// The transfers count as sent now, by an unknown peer that has left.
func Restore(meta []byte, id Identity, contents Contents, commit func(offset, size int) error) error {
	r := NewMeta(meta, id)
	r.Header.Recoveries.Store(uint64(contents.Recoveries))
	r.Touched.SetRange(0, r.NumUnits())
	for i, bits := range contents.Backed {
		r.Backed[i].prepare(bits)
	}
	for _, stored := range contents.Spans {
		c := Class(stored.Class)
		s, _, ok := r.Claim(0, stored.Head, stored.Units)
		if !ok {
			return Damaged("the span at unit %d overlaps another", stored.Head)
		}
		if err := s.CommitTables(c, commit); err != nil {
			return err
		}
		r.Backed.SetRange(s.Head, s.Head+s.Units())
		s.SetState(UnitBusy, 0, c, stored.Units)
		for _, block := range stored.Blocks {
			e := r.Entry(c, block.Offset)
			e.Note = block.Note
			e.Word.prepare(block.Word)
			r.sender(c, block.Offset).prepare(uint64(sentAt(UnixMilli()) | senderKeeps | SenderLeft))
			if deadline := DeadlineOf(block.Note); deadline != 0 {
				r.ExpectExpiry(deadline)
			}
		}
		s.OpenBlocks(0)
		s.Publish()
	}
	return nil
}
