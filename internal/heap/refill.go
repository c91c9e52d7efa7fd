package heap

import (
	"unsafe"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
)

// fromCache serves a request from this P's hints and from spans on offer.
//
//go:norace
func (h *Heap) fromCache(want request) (raw.Buffer, error) {
	for {
		c := h.lockBins()
		if c == nil {
			return raw.Buffer{}, core.ErrClosed
		}
		b := &c.bins[want.class]
		got, ok := h.pop(b, want)
		// One span at a time keeps the P locked only briefly.
		more, wake, missed := !ok && want.align <= format.UnitSize, false, false
		if more && (b.stack == nil || b.stack.region == nil) {
			more = h.adoptOffer(c, want.class)
			wake = more
		}
		if missed = more && h.missedPunches(); more && !missed && b.stack != nil && b.stack.region != nil {
			wake = c.open(b) || wake
			b.refill()
		}
		c.unlock()
		h.unlockCache(wake && h.wakeWord.Disarm())
		switch {
		case ok:
			return got, nil
		case !more:
			return raw.Buffer{}, errNoRoom
		case missed:
			h.invalidatePunched()
		}
	}
}

// pop is Alloc's fast path for any alignment, and for a bin that may be closed.
//
//go:norace
func (h *Heap) pop(b *bin, want request) (raw.Buffer, bool) {
	for hints := b.hints(); len(hints) > 0; hints = b.hints() {
		t := hints[len(hints)-1]
		if t.data&address(want.align-1) != 0 {
			break
		}
		b.top -= address(hintSize)
		r := pointer[region](t.region)
		proc.Acquired(unsafe.Pointer(r))
		if got, ok := h.take(r, r.offset(unsafe.Pointer(pointer[byte](t.data))), pointer[format.Entry](t.entry), t.word, want); ok {
			return got, true
		}
	}
	return raw.Buffer{}, false
}

// adoptOffer takes a span off offer, and reports whether there was one.
//
//go:norace
func (h *Heap) adoptOffer(c *cache, class format.Class) bool {
	for _, r := range h.allRegions() {
		if head, ok := r.nextOffer(class); ok && !r.lost() {
			r.Withdraw(class, head)
			if s := r.SpanFrom(head); s.Open() && s.Class() == class {
				c.refillFrom(r, s)
			}
			return true
		}
	}
	return false
}

// adopt has this P refill from s, so that Ps do not share cache lines. The caller wakes the waiters.
func (h *Heap) adopt(r *region, s format.Span) {
	if c := h.lockBins(); c != nil {
		if !r.lost() {
			c.refillFrom(r, s)
		}
		c.unlock()
		proc.UnlockP()
	}
}

//go:norace
func (c *cache) refillFrom(r *region, s format.Span) {
	b := &c.bins[s.Class()]
	c.open(b)
	b.stack.region, b.stack.span, b.stack.next = r, s, s.Start()
}
