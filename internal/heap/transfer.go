package heap

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

var errPrivate = fmt.Errorf("mpool: %w: this pool is not shared with other processes: use the sm component", errors.ErrUnsupported)

// Transfer implements mpool.SharePool.
func (h *Heap) Transfer(buffer mpool.Buffer) (mpool.Handle, error) {
	if h.segment == nil {
		return mpool.Handle{}, errPrivate
	}
	buffer, err := h.transferable(buffer)
	if err != nil {
		return mpool.Handle{}, err
	}
	b, err := h.seize(raw.OpenBuffer(buffer))
	if err != nil && h.verify(raw.OpenBuffer(buffer), true) == nil {
		b, err = h.seize(raw.OpenBuffer(buffer))
	}
	if err != nil {
		return mpool.Handle{}, err
	}
	var deadline tick
	sent := now()
	if ttl := h.segment.TransitTTL; ttl > 0 && ttl != Never {
		deadline = tickAt(sent.Add(ttl))
	}
	w := h.handleWord(blockWord(b.Word), blockTransit|blockWord(h.peer)<<peerShift)
	proc.Releasing(b.Data)
	if h.pin() == nil {
		return mpool.Handle{}, ErrClosed
	}
	defer proc.Unpin()
	r := regionOf(b)
	offset := r.offset(b.Data)
	e := r.entry(w.class(), offset)
	e.note = uint64(deadline)<<32 | uint64(uint32(b.Size))
	r.sender(w.class(), offset).prepare(uint64(h.sender | sentAt(sent)))
	e.word.store(uint64(w))
	if deadline != 0 {
		r.expectExpiry(deadline)
	}
	return h.handle(offset, 0, w), nil
}

// handleWord returns the word that a held block takes as it gets a handle. A
// persistent segment may be put back to a backup, and would then count through the
// same generations again. So there the generation is drawn at random, and a handle
// from the history that was undone matches only by a chance of one in 2^40.
func (h *Heap) handleWord(held, state blockWord) blockWord {
	if h.segment.Identity.Persist {
		held += blockWord(rand.Uint64()) << generationShift
	}
	return held.as(state)
}

func (h *Heap) handle(offset, record int, w blockWord) mpool.Handle {
	return raw.Handle{Segment: h.segment.Identity.ID, Block: uint64(record)<<offsetBits | uint64(offset), Stamp: uint64(w)}.Public()
}

// Import implements mpool.SharePool.
func (h *Heap) Import(handle mpool.Handle) (mpool.Buffer, error) {
	if h.segment == nil {
		return mpool.Buffer{}, errPrivate
	}
	h.invalidatePunched() // any hole where the block lies is older than its handle
	name := raw.OpenHandle(handle)
	offset, record, w := int(name.Block%MaxRegion), int(name.Block>>offsetBits), blockWord(name.Stamp)
	var b raw.Buffer
	var err error
	switch {
	case h.closed.Load():
		err = ErrClosed
	case name.Segment != h.segment.Identity.ID && name.Segment != 0:
		err = h.segment.foreign(handle)
	case name.Segment == 0 || offset >= h.limits.Capacity || !w.class().valid():
		err = notAHandle(handle)
	case w.state() == blockTransit && record == 0:
		b, err = h.receive(offset, w)
	case w.state() == blockShared:
		b, err = h.addHold(offset, record, w)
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
func (s *Segment) foreign(handle mpool.Handle) error {
	remedy := fmt.Sprintf("this pool's sm.name is %q: give the sender the same one, and keep a peer attached in between", s.Name)
	if s.Name == "" {
		remedy = "this pool is a memfd, which no sm.name leads to: pass it to the sender with sm.Export"
	} else if s.Unlinked() {
		remedy = fmt.Sprintf("the files of this pool's sm.name %q were removed while it was open: finalize it and open it again", s.Name)
	}
	return fmt.Errorf("%w: handle %v is from another segment, or an earlier one of this name; %s", mpool.ErrStale, handle, remedy)
}

func notAHandle(handle mpool.Handle) error {
	return fmt.Errorf("%w: handle %v names no block of this pool: import what Share or Transfer returned", mpool.ErrInvalid, handle)
}

// receive takes the hold that travels with a block in transit.
func (h *Heap) receive(offset int, w blockWord) (raw.Buffer, error) {
	if h.pin() == nil {
		return raw.Buffer{}, ErrClosed
	}
	r := h.shared()
	// The span comes first: it says that the entry is backed, and where blocks start.
	s, e := r.spanAt(offset>>unitShift), r.entry(w.class(), offset)
	if !s.startsBlock(offset) || !s.admits(w.class()) || e.load() != w {
		proc.Unpin()
		return raw.Buffer{}, errGone
	}
	note := e.loadNote()
	if deadlineOf(note).passed() {
		h.unpin(r.expire(offset, w) && h.ring())
		return raw.Buffer{}, errGone
	}
	size, held := s.sizeOf(note), w.as(h.held)
	ok := size > 0 && e.swap(w, held)
	if ok {
		r.noteImport()
	}
	proc.Unpin()
	if !ok {
		return raw.Buffer{}, errGone
	}
	return r.buffer(offset, size, held), nil
}
