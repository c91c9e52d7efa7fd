package heap

import (
	"errors"
	"math/bits"
	"unsafe"

	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// Alloc implements mpool.Mpool.
//
//go:norace
func (h *Heap) Alloc(size, align int) (mpool.Buffer, error) {
	rounded, held := size, h.held
	if align != 0 {
		if uint(align) > UnitSize || align&(align-1) != 0 {
			return h.allocSlow(size, align)
		}
		rounded, held = sys.RoundUp(size, align), held|alignBits(align)
	}
	if uint(rounded-1) >= maxClassSize {
		return h.allocSlow(size, align)
	}
	if p := uint(proc.Pin()); p < nearCaches {
		if c := h.near[p].Load(); c != nil {
			b := &c.bins[classOf(rounded)]
			if n := b.n - 1; n < binSize {
				b.n = n
				t := &b.hints[n]
				if w, e := t.word^blockFree^held, t.entry; e.swap(t.word, w) {
					e.note = uint64(size)
					data, origin := t.data, (*raw.Origin)(unsafe.Pointer(t.region))
					proc.Unpin()
					proc.Acquired(data)
					return raw.Buffer{Data: data, Size: size, Origin: origin, Word: uint64(w)}.Public(), nil
				}
			}
		}
	}
	proc.Unpin()
	return h.allocSlow(size, align)
}

func alignBits(align int) blockWord {
	return blockWord(bits.Len(uint(align-1)/minAlign)) << alignShift
}

// request is a valid call of Alloc.
type request struct {
	size, align int
	class       class
}

func newRequest(size, align int) request {
	want := request{size: size, align: max(align, minAlign), class: exactClass}
	if rounded := sys.RoundUp(size, min(want.align, UnitSize)); rounded <= maxClassSize {
		want.class = classOf(rounded)
	}
	return want
}

// take tries to turn a free block into the buffer that is wanted.
func (h *Heap) take(r *region, offset int, e *entry, free blockWord, want request) (raw.Buffer, bool) {
	w := free.as(h.held) | alignBits(want.align)
	if !e.swap(free, w) {
		return raw.Buffer{}, false
	}
	e.note = uint64(uint32(want.size))
	return r.buffer(offset, want.size, w), true
}

func (h *Heap) allocSlow(size, align int) (mpool.Buffer, error) {
	b, err := h.find(size, align)
	if err != nil {
		err = h.countRefusal(err)
	}
	return b.Public(), err
}

// countRefusal counts err if it is a refusal, and returns it.
func (h *Heap) countRefusal(err error) error {
	if errors.Is(err, mpool.ErrNoMemory) {
		h.refusals.Add(1)
	}
	return err
}

// find is Alloc without the fast path.
func (h *Heap) find(size, align int) (raw.Buffer, error) {
	if h.closed.Load() {
		return raw.Buffer{}, ErrClosed
	}
	if err := h.limits.Check(size, align); err != nil || size == 0 {
		return raw.Buffer{}, err
	}
	b, err := h.search(newRequest(size, align))
	if err != nil {
		return raw.Buffer{}, h.pins.Guard.Explain(err)
	}
	h.invalidatePunched()
	proc.Acquired(b.Data)
	return b, nil
}

// search tries each way of finding a block, the cheapest first.
func (h *Heap) search(want request) (raw.Buffer, error) {
	b, err := h.reuse(want)
	if lacksRoom(err) {
		b, err = h.expand(want)
	}
	if lacksRoom(err) {
		b, err = h.squeeze(want, err)
	}
	return b, err
}

// lacksRoom reports whether another way of finding a block is worth trying.
func lacksRoom(err error) bool {
	return err != nil && (errors.Is(err, errNoRoom) || errors.Is(err, mpool.ErrNoMemory) || errors.Is(err, mpool.ErrUnavailable))
}

// reuse serves a request from this P's cache and the spans on offer.
func (h *Heap) reuse(want request) (raw.Buffer, error) {
	if want.class == exactClass {
		return raw.Buffer{}, errNoRoom
	}
	return h.fromCache(want)
}
