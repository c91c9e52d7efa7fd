package peer

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// Transfer puts a block in transit. Nobody but the caller has b.
func (p *Peer) Transfer(b raw.Buffer) (mpool.Handle, error) {
	offset, w := p.Offset(b), p.handleWord(format.BlockWord(b.Word), format.SentBy(p.Slot))
	proc.Releasing(b.Data)
	if !p.region.LockP() {
		return mpool.Handle{}, core.ErrClosed
	}
	defer proc.UnlockP()
	p.meta.PutInTransit(offset, b.Size, w, p.sender, p.settings.TTL)
	return p.handle(offset, 0, w), nil
}

// handleWord returns the word that a held block takes as it gets a handle. A segment
// that outlasts its peers may be put back to a backup, and would then count through the
// same generations again. So there the generation is drawn at random, and a handle
// from the history that was undone matches only by a chance of one in 2^40.
func (p *Peer) handleWord(held, state format.BlockWord) format.BlockWord {
	if p.restorable {
		held = held.InGeneration(rand.Uint64())
	}
	return held.As(state)
}

func (p *Peer) handle(offset, record int, w format.BlockWord) mpool.Handle {
	return raw.Handle{Segment: p.settings.ID, Block: uint64(record)<<format.OffsetBits | uint64(offset), Stamp: uint64(w)}.Public()
}

// Import returns a hold on the block that handle names.
func (p *Peer) Import(handle mpool.Handle) (mpool.Buffer, error) {
	name := raw.OpenHandle(handle)
	offset, record, w := int(name.Block%format.MaxRegion), int(name.Block>>format.OffsetBits), format.BlockWord(name.Stamp)
	var b raw.Buffer
	var err error
	switch {
	case p.pool.Closed.Load():
		err = core.ErrClosed
	case name.Segment != p.settings.ID && name.Segment != 0:
		err = p.foreign(handle)
	case name.Segment == 0 || offset >= p.meta.MaxSize() || !w.Class().Valid():
		err = notAHandle(handle)
	case w.State() == format.BlockTransit && record == 0:
		b, err = p.importTransfer(offset, w)
	case w.State() == format.BlockShared:
		b, err = p.addHold(offset, record, w, true)
	default:
		err = notAHandle(handle)
	}
	if err == nil {
		proc.Acquired(b.Data)
	} else if errors.Is(err, errGone) {
		err = fmt.Errorf("%w: the block of handle %v is gone: it was freed or reallocated, or its transfer was imported or expired",
			mpool.ErrStale, handle)
	}
	return b.Public(), err
}

var errGone = errors.New("the block is gone")

// foreign returns the error for another segment's handle.
func (p *Peer) foreign(handle mpool.Handle) error {
	remedy := fmt.Sprintf("this pool's sm.name is %q: give the sender the same one, and keep a peer attached in between", p.settings.Name)
	if p.settings.Name == "" {
		remedy = "this pool is a memfd, which no sm.name leads to: pass it to the sender with sm.Export"
	} else if p.Unlinked() {
		remedy = fmt.Sprintf("the files of this pool's sm.name %q were removed while it was open: finalize it and open it again", p.settings.Name)
	}
	return fmt.Errorf("%w: handle %v is from another segment, or an earlier one of this name; %s", mpool.ErrStale, handle, remedy)
}

func notAHandle(handle mpool.Handle) error {
	return fmt.Errorf("%w: handle %v names no block of this pool: import what Share or Transfer returned", mpool.ErrInvalid, handle)
}

// importTransfer takes the hold that travels with a block in transit.
func (p *Peer) importTransfer(offset int, w format.BlockWord) (raw.Buffer, error) {
	if !p.region.LockP() {
		return raw.Buffer{}, core.ErrClosed
	}
	r := p.meta
	if !r.Contains(uintptr(offset)) {
		proc.UnlockP()
		return raw.Buffer{}, errGone
	}
	// The span comes first: it says that the entry is backed, and where blocks start.
	s, e := r.SpanAt(offset>>format.UnitShift), r.Entry(w.Class(), offset)
	if !s.StartsBlock(offset) || !s.AllowsClass(w.Class()) || e.Load() != w {
		proc.UnlockP()
		return raw.Buffer{}, errGone
	}
	note := e.LoadNote()
	if format.DeadlineOf(note).Passed() {
		wake := r.Expire(offset, w) && r.Header.WakeWord.Disarm()
		if proc.UnlockP(); wake {
			p.Wake()
		}
		return raw.Buffer{}, errGone
	}
	size, held := s.SizeOf(note), w.As(p.held)
	ok := size > 0 && e.CAS(w, held)
	if ok {
		r.NoteImport()
	}
	proc.UnlockP()
	if !ok {
		return raw.Buffer{}, errGone
	}
	return p.Buffer(offset, size, held), nil
}
