package heap

import (
	"iter"
	"time"
	"unsafe"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// sender returns the senderWord of a segment's block. It is in bounds for any class.
func (r *region) sender(c class, offset int) *cell {
	t := classes[c].table
	index := (uintptr(unsafe.Pointer(r.entry(c, offset))) - uintptr(r.indexes[c].table)) / unsafe.Sizeof(entry{})
	return (*cell)(unsafe.Pointer(&r.meta[r.layout.senders[t]+int(index)*8]))
}

// markSender records how the sender of a block in transit went. The caller holds the
// lock of the slot that w names, so no later transfer of the block can be from there.
func (r *region) markSender(c class, offset int, w blockWord, how senderWord) {
	cell := r.sender(c, offset)
	if old := senderWord(cell.load()); old.state() == senderAttached && r.entry(c, offset).load() == w {
		cell.swap(uint64(old), uint64(old|how))
	}
}

// transit is a block in transit, as it was at some moment.
type transit struct {
	span   span
	offset int
	word   blockWord
	note   uint64
	sender senderWord
}

// transits yields the blocks in transit that have not expired.
func (r *region) transits() iter.Seq[transit] {
	return func(yield func(transit) bool) {
		for s := range r.spans() {
			if !s.cut() {
				continue
			}
			for offset, e := range s.blocks() {
				w := e.load()
				if w.state() != blockTransit || !s.admits(w.class()) || e.expired(w) {
					continue
				}
				t := transit{s, offset, w, e.loadNote(), senderWord(r.sender(s.class(), offset).load())}
				if e.load() == w && !yield(t) {
					return
				}
			}
		}
	}
}

// SenderState says what has become of a transfer's sender.
type SenderState int

// The states. A sender that exits without Finalize counts as killed.
const (
	// SenderAttached may have died and not been recovered yet: its slot's lock says.
	SenderAttached = SenderState(senderAttached)
	SenderLeft     = SenderState(senderLeft)
	SenderKilled   = SenderState(senderKilled)
)

// Transfer is a block that waits to be imported.
type Transfer struct {
	Handle    mpool.Handle
	Size      int
	Age       time.Duration
	ExpiresIn time.Duration // 0 if it has no deadline

	Sender    SenderState
	Slot, PID int // the sender's; the PID is 0 if it is not known
}

// Transfers yields those that have not expired, in the order of their offsets.
func (v View) Transfers() iter.Seq[Transfer] {
	return func(yield func(Transfer) bool) {
		at := now()
		for t := range v.r.transits() {
			transfer := Transfer{
				Handle: raw.Handle{Segment: v.id, Block: uint64(t.offset), Stamp: uint64(t.word)}.Public(),
				Size:   t.span.sizeOf(t.note), Age: t.sender.age(at),
				Sender: SenderState(t.sender.state()), Slot: t.word.peer(), PID: t.sender.pid(),
			}
			if deadline := deadlineOf(t.note); deadline != 0 {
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
	return v.r.expire(int(name.Block), blockWord(name.Stamp))
}

// Departure says how the sender of t went, once its slot has been found unlocked. A
// sender that leaves marks its transfers before that.
func (v View) Departure(t Transfer) SenderState {
	name := raw.OpenHandle(t.Handle)
	if senderWord(v.r.sender(blockWord(name.Stamp).class(), int(name.Block)).load()).state() == senderLeft {
		return SenderLeft
	}
	return SenderKilled
}
