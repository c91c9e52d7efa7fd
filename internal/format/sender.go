package format

import (
	"iter"
	"time"
	"unsafe"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// sender returns the SenderWord of a segment's block. It is in bounds for any class.
func (r *Meta) sender(c Class, offset int) *Cell {
	t := classes[c].table
	index := (uintptr(unsafe.Pointer(r.Entry(c, offset))) - uintptr(r.indexes[c].table)) / unsafe.Sizeof(Entry{})
	return (*Cell)(unsafe.Pointer(&r.Bytes[r.layout.senders[t]+int(index)*8]))
}

// MarkSender records how the sender of a block in transit went. The caller holds the
// lock of the slot that w names, so no later transfer of the block can be from there.
func (r *Meta) MarkSender(c Class, offset int, w BlockWord, how SenderWord) {
	cell := r.sender(c, offset)
	if old := SenderWord(cell.Load()); old.state() == SenderAttached && r.Entry(c, offset).Load() == w {
		cell.CAS(uint64(old), uint64(old|how))
	}
}

// InTransit is a block in transit, as it was at some moment.
type InTransit struct {
	Span   Span
	Offset int
	Word   BlockWord
	note   uint64
	Sender SenderWord
}

// Transits yields the blocks in transit that have not expired.
func (r *Meta) Transits() iter.Seq[InTransit] {
	return func(yield func(InTransit) bool) {
		for s := range r.BlockSpans() {
			for offset, e := range s.Blocks() {
				w := e.Load()
				if w.State() != BlockTransit || !s.AllowsClass(w.Class()) || e.expired(w) {
					continue
				}
				t := InTransit{s, offset, w, e.LoadNote(), SenderWord(r.sender(s.Class(), offset).Load())}
				if e.Load() == w && !yield(t) {
					return
				}
			}
		}
	}
}

// Transfer is a block that waits to be imported.
type Transfer struct {
	Handle    mpool.Handle
	Size      int
	Age       time.Duration
	ExpiresIn time.Duration // 0 if it has no deadline

	Sender    SenderWord // only its state; one that is attached may have died, as its slot's lock says
	Slot, PID int        // the sender's; the PID is 0 if it is not known
}

// Transfers yields those that have not expired, in the order of their offsets.
func (v View) Transfers() iter.Seq[Transfer] {
	return func(yield func(Transfer) bool) {
		at := Now()
		for t := range v.r.Transits() {
			transfer := Transfer{
				Handle: raw.Handle{Segment: v.id, Block: uint64(t.Offset), Stamp: uint64(t.Word)}.Public(),
				Size:   t.Span.SizeOf(t.note), Age: t.Sender.Age(at),
				Sender: t.Sender.state(), Slot: t.Word.Peer(), PID: t.Sender.pid(),
			}
			if deadline := DeadlineOf(t.note); deadline != 0 {
				transfer.ExpiresIn = time.Duration(deadline-tickAt(at)+1) * tickLength
			}
			if !yield(transfer) {
				return
			}
		}
	}
}

// Drop frees a transfer that Transfers yielded, unless it has been imported or has
// expired since. Peers that wait for room find it at their next poll.
func (v View) Drop(t Transfer) bool {
	name := raw.OpenHandle(t.Handle)
	return v.r.Expire(int(name.Block), BlockWord(name.Stamp))
}

// Departure says how the sender of t went, once its slot has been found unlocked. A
// sender that leaves marks its transfers before that.
func (v View) Departure(t Transfer) SenderWord {
	name := raw.OpenHandle(t.Handle)
	if SenderWord(v.r.sender(BlockWord(name.Stamp).Class(), int(name.Block)).Load()).state() == SenderLeft {
		return SenderLeft
	}
	return SenderKilled
}
