package heap

import (
	"errors"
	"unsafe"

	"github.com/mcapool/mcapool/internal/format"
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
		if uint(align) > format.UnitSize || align&(align-1) != 0 {
			return h.Pool.Alloc(size, align)
		}
		rounded, held = sys.RoundUp(size, align), held|format.AlignBits(align)
	}
	if uint(rounded-1) >= format.MaxClassSize {
		return h.Pool.Alloc(size, align)
	}
	if p := uint(proc.LockP()); p < nearCaches {
		if c := h.near[p].Load(); c != nil {
			b := &c.bins[format.ClassOf(rounded)]
			if n := b.n - 1; n < binSize {
				b.n = n
				t := &b.hints[n]
				if w, e := t.word^format.BlockFree^held, t.entry; e.CAS(t.word, w) {
					e.Note = uint64(size)
					data, origin := t.data, (*raw.Origin)(unsafe.Pointer(t.region))
					proc.UnlockP()
					proc.Acquired(data)
					return raw.Buffer{Data: data, Size: size, Origin: origin, Word: uint64(w)}.Public(), nil
				}
			}
		}
	}
	proc.UnlockP()
	return h.Pool.Alloc(size, align)
}

// request is a valid call of Alloc.
type request struct {
	size, align int
	class       format.Class
}

func newRequest(size, align int) request {
	want := request{size: size, align: max(align, format.MinAlign), class: format.ExactClass}
	if rounded := sys.RoundUp(size, min(want.align, format.UnitSize)); rounded <= format.MaxClassSize {
		want.class = format.ClassOf(rounded)
	}
	return want
}

// take tries to turn a free block into the buffer that is wanted.
func (h *Heap) take(r *region, offset int, e *format.Entry, free format.BlockWord, want request) (raw.Buffer, bool) {
	w := free.As(h.held) | format.AlignBits(want.align)
	if !e.CAS(free, w) {
		return raw.Buffer{}, false
	}
	e.Note = uint64(uint32(want.size))
	return r.buffer(offset, want.size, w), true
}

// Search implements core.Allocator. It tries each way of finding a block, the cheapest first.
func (h *Heap) Search(size, align int) (raw.Buffer, error) {
	want := newRequest(size, align)
	b, err := h.reuse(want)
	if lacksRoom(err) {
		b, err = h.expand(want)
	}
	if lacksRoom(err) {
		b, err = h.lastResort(want, err)
	}
	if err == nil {
		h.invalidatePunched()
		proc.Acquired(b.Data)
	}
	return b, err
}

// lacksRoom reports whether another way of finding a block is worth trying.
func lacksRoom(err error) bool {
	return err != nil && (errors.Is(err, errNoRoom) || errors.Is(err, mpool.ErrNoMemory) || errors.Is(err, mpool.ErrUnavailable))
}

// reuse serves a request from this P's cache and the spans on offer.
func (h *Heap) reuse(want request) (raw.Buffer, error) {
	if want.class == format.ExactClass {
		return raw.Buffer{}, errNoRoom
	}
	return h.fromCache(want)
}
