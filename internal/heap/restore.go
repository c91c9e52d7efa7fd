package heap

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
	r := newRegion(meta, id.Size)
	r.header.recoveries.store(uint64(contents.Recoveries))
	for i, bits := range contents.Backed {
		r.backed[i].prepare(bits)
	}
	for _, stored := range contents.Spans {
		c := class(stored.Class)
		s, _, ok := r.claim(0, stored.Head, stored.Units)
		if !ok {
			return damaged("the span at unit %d overlaps another", stored.Head)
		}
		if err := s.commitTables(c, commit); err != nil {
			return err
		}
		r.backed.setRange(s.head, s.head+s.units())
		s.become(unitBusy, 0, c, stored.Units)
		for _, block := range stored.Blocks {
			e := r.entry(c, block.Offset)
			e.note = block.Note
			e.word.prepare(block.Word)
			r.sender(c, block.Offset).prepare(uint64(sentAt(now()) | senderKeeps | senderLeft))
			if deadline := deadlineOf(block.Note); deadline != 0 {
				r.expectExpiry(deadline)
			}
		}
		s.openBlocks()
		s.publish()
	}
	return nil
}
