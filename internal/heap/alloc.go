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
	class := format.ClassOf(rounded)
	c := h.caches.of(proc.LockP())
	if c == nil {
		proc.UnlockP()
		return h.Pool.Alloc(size, align)
	}
	b := c.bin(class)
	top := b.top
	if !b.canPop(top) {
		b = c.bin(h.coarse.standIns[class])
		if top = b.top; !b.canPop(top) {
			proc.UnlockP()
			return h.Pool.Alloc(size, align)
		}
	}
	b.top = top - address(hintSize)
	t := pointer[hint](top - address(hintSize))
	e, w := pointer[format.Entry](t.entry), t.word.As(held)
	if !t.word.Cached() {
		if !e.CAS(t.word, w) {
			proc.UnlockP()
			return h.Pool.Alloc(size, align)
		}
	} else if b.canPop(top) { // see flushCaches
		e.Grant(w)
	} else {
		b.top = top
		h.raced(c)
		return h.Pool.Alloc(size, align)
	}
	e.Note = uint64(size)
	data, origin := unsafe.Pointer(pointer[byte](t.data)), pointer[raw.Origin](t.region)
	proc.UnlockP()
	proc.Acquired(data)
	return raw.Buffer{Data: data, Size: size, Origin: origin, Word: uint64(w)}.Public(), nil
}

// request is a valid call of Alloc.
type request struct {
	size, align int
	own         format.Class // the least that holds it
	class       format.Class // the one to serve it from: see coarse.go
	alone       bool         // it takes the shortest span: likewise
	avoid       Zone         // see Access.AllocOutside
}

func newRequest(size, align int) request {
	want := request{size: size, align: max(align, format.MinAlign), own: format.ExactClass}
	if rounded := sys.RoundUp(size, min(want.align, format.UnitSize)); rounded <= format.MaxClassSize {
		want.own = format.ClassOf(rounded)
	}
	want.class = want.own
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
		if want = h.coarsen(want); want.class != want.own {
			b, err = h.reuse(want)
		}
	}
	seen := h.regions.Load()
	if lacksRoom(err) {
		b, err = h.expand(want)
	}
	if lacksRoom(err) {
		b, err = h.lastResort(want, err, seen)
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
