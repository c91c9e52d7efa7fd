package heap

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// MaxTransitTTL keeps deadlines well within the range in which ticks compare.
const MaxTransitTTL = 90 * 24 * time.Hour

// tick is Unix time in hundredths of a second, modulo 2^32; 0 means never. It is
// the wall clock because monotonic clocks differ between time namespaces and boots.
type tick uint32

const tickLength = 10 * time.Millisecond

func tickAt(t time.Time) tick { return max(tick(t.UnixNano()/int64(tickLength)), 1) }

func (t tick) before(u tick) bool { return int32(t-u) < 0 }

// passed counts a deadline too far ahead as one that has wrapped round, as it
// does in a persistent segment that lies idle for most of a year.
func (t tick) passed() bool {
	return t != 0 && t-tickAt(time.Now()) > tick((MaxTransitTTL+24*time.Hour)/tickLength)
}

func deadlineOf(note uint64) tick { return tick(note >> 32) }

// expectExpiry makes sure that the heap is searched once deadline has passed.
func (r *region) expectExpiry(deadline tick) {
	for {
		old := r.header.earliest.load()
		if old != 0 && !deadline.before(tick(old)) || r.header.earliest.swap(old, uint64(deadline)) {
			return
		}
	}
}

var errPrivate = fmt.Errorf("mpool: %w: this pool is not shared with other processes: use the sm component", errors.ErrUnsupported)

// Transfer implements mpool.SharePool.
func (h *Heap) Transfer(buffer mpool.Buffer) (mpool.Handle, error) {
	if h.segment == nil {
		return mpool.Handle{}, errPrivate
	}
	if b := raw.OpenBuffer(buffer); h.stuck(b) {
		return mpool.Handle{}, cmp.Or(h.verify(b, true), cannotTransfer(b))
	}
	b, err := h.seize(raw.OpenBuffer(buffer))
	if err != nil && h.verify(raw.OpenBuffer(buffer), true) == nil {
		b, err = h.seize(raw.OpenBuffer(buffer))
	}
	if err != nil {
		return mpool.Handle{}, err
	}
	var deadline tick
	if ttl := h.segment.TransitTTL; ttl > 0 {
		deadline = tickAt(time.Now().Add(ttl))
	}
	proc.Releasing(b.Data)
	if h.pin() == nil {
		return mpool.Handle{}, ErrClosed
	}
	defer proc.Unpin()
	r, w := regionOf(b), blockWord(b.Word).as(blockTransit)
	offset := r.offset(b.Data)
	e := r.entry(w.class(), offset)
	e.note = uint64(deadline)<<32 | uint64(uint32(b.Size))
	e.word.store(uint64(w))
	if deadline != 0 {
		r.expectExpiry(deadline)
	}
	return h.handle(offset, 0, w), nil
}

func (h *Heap) handle(offset, record int, w blockWord) mpool.Handle {
	return raw.Handle{Segment: h.segment.Identity.ID, Block: uint64(record)<<offsetBits | uint64(offset), Stamp: uint64(w)}.Public()
}

// Import implements mpool.SharePool.
func (h *Heap) Import(handle mpool.Handle) (mpool.Buffer, error) {
	if h.segment == nil {
		return mpool.Buffer{}, errPrivate
	}
	name := raw.OpenHandle(handle)
	offset, record, w := int(name.Block%MaxRegion), int(name.Block>>offsetBits), blockWord(name.Stamp)
	var b raw.Buffer
	var err error
	switch {
	case h.closed.Load():
		err = ErrClosed
	case name.Segment != h.segment.Identity.ID && name.Segment != 0:
		err = fmt.Errorf("%w: handle %v is from another segment, or an earlier one of this name: both sides must have the same pool open",
			mpool.ErrStale, handle)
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

func notAHandle(handle mpool.Handle) error {
	return fmt.Errorf("%w: handle %v names no block of this pool: import what Share or Transfer returned", mpool.ErrInvalid, handle)
}

// receive takes the hold that travels with a block in transit.
func (h *Heap) receive(offset int, w blockWord) (raw.Buffer, error) {
	c := h.pin()
	if c == nil {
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
		h.freeBlock(c, r, offset, w)
		return raw.Buffer{}, errGone
	}
	size, held := s.sizeOf(note), w.as(h.held)
	ok := size > 0 && e.swap(w, held)
	proc.Unpin()
	if !ok {
		return raw.Buffer{}, errGone
	}
	return r.buffer(offset, size, held), nil
}
