package heap

import (
	"unsafe"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
)

// A cache belongs to whichever goroutine has locked its P. The race detector
// does not know that, so the functions that touch one are go:norace, and tell it
// about each region that they learn of through a cache.

const (
	binSize = 32
	batch   = binSize / 2 // hints that a refill or a spill moves

	nearCaches = 1024 // Ps past these always take the slow path
)

// hint names a block by the word that it had when it was seen free. Any use of
// the block or change to its span alters the word, so a stale hint just fails.
type hint struct {
	region *region
	data   unsafe.Pointer
	entry  *format.Entry
	word   format.BlockWord
}

// bin is a stack of hints for one class.
type bin struct {
	hints  [binSize]hint
	n      uint
	region *region // where refill goes on, if it is set
	span   format.Span
	next   int // the offset there
}

type cache struct {
	bins [format.NumClasses]bin
}

// cacheOf returns P's cache, or nil if it has none yet or the heap is closed.
func (h *Heap) cacheOf(p int) *cache {
	if caches := h.caches.Load(); caches != nil && p < len(*caches) {
		return (*caches)[p]
	}
	return nil
}

// lockCache locks the goroutine's P and returns its cache. If the pool is closed it
// returns nil, and the P is not locked.
func (h *Heap) lockCache() *cache {
	for {
		p := proc.LockP()
		if c := h.cacheOf(p); c != nil {
			return c
		}
		proc.UnlockP()
		if !h.addCache(p) {
			return nil
		}
	}
}

// lockCacheFor is lockCache for work on b, which it checks to be of this heap.
func (h *Heap) lockCacheFor(b raw.Buffer) (*cache, error) {
	c := h.lockCache()
	if c == nil {
		return nil, core.ErrClosed
	}
	if !h.owns(b) {
		proc.UnlockP()
		return nil, core.NotOwned(b)
	}
	return c, nil
}

func (h *Heap) addCache(p int) bool {
	h.cacheMu.Lock()
	defer h.cacheMu.Unlock()
	if h.Closed.Load() {
		return false
	}
	if h.cacheOf(p) != nil {
		return true
	}
	c := new(cache)
	c.bins[format.ExactClass].n = binSize // always full, so that Free offers these blocks instead
	var old []*cache
	if caches := h.caches.Load(); caches != nil {
		old = *caches
	}
	caches := make([]*cache, max(p+1, len(old)))
	copy(caches, old)
	caches[p] = c
	h.caches.Store(&caches)
	if p < nearCaches {
		h.near[p].Store(c)
	}
	return true
}

// dropCaches forgets every hint, and returns when no goroutine still uses an
// old cache.
func (h *Heap) dropCaches() {
	h.cacheMu.Lock()
	h.caches.Store(nil)
	for p := range h.near {
		h.near[p].Store(nil)
	}
	h.cacheMu.Unlock()
	proc.Quiesce()
}

// fromCache serves a request from this P's hints and from spans on offer.
//
//go:norace
func (h *Heap) fromCache(want request) (raw.Buffer, error) {
	for {
		c := h.lockCache()
		if c == nil {
			return raw.Buffer{}, core.ErrClosed
		}
		b := &c.bins[want.class]
		for b.n > 0 && uintptr(b.hints[b.n-1].data)&uintptr(want.align-1) == 0 {
			b.n--
			t := &b.hints[b.n]
			proc.Acquired(unsafe.Pointer(t.region))
			if got, ok := h.take(t.region, t.region.offset(t.data), t.entry, t.word, want); ok {
				proc.UnlockP()
				return got, nil
			}
		}
		// One span at a time keeps the P locked only briefly.
		more, disarmed := want.align <= format.UnitSize, false
		if more && b.region == nil {
			more = h.adoptOffer(b, want.class)
			disarmed = more && h.wakeWord.Disarm()
		}
		missed := h.missedPunches()
		if more && !missed {
			b.refill()
		}
		h.unlockCache(disarmed)
		if missed {
			h.invalidatePunched()
		}
		if !more {
			return raw.Buffer{}, errNoRoom
		}
	}
}

//go:norace
func (h *Heap) adoptOffer(b *bin, c format.Class) bool {
	for _, r := range h.allRegions() {
		if head, ok := r.nextOffer(c); ok && !r.lost() {
			r.Withdraw(c, head)
			if s := r.SpanFrom(head); s.Open() && s.Class() == c {
				b.region, b.span, b.next = r, s, s.Start()
			}
			return true
		}
	}
	return false
}

// adopt has this P refill from s, so that Ps do not share cache lines.
//
//go:norace
func (h *Heap) adopt(r *region, s format.Span) {
	if c := h.lockCache(); c != nil {
		if b := &c.bins[s.Class()]; !r.lost() {
			b.region, b.span, b.next = r, s, s.Start()
		}
		proc.UnlockP()
	}
}

// refill fills an empty bin with the next free blocks of its span.
//
//go:norace
func (b *bin) refill() {
	r, s := b.region, b.span
	if r == nil {
		return
	}
	proc.Acquired(unsafe.Pointer(r))
	size, c := s.BlockSize(), s.Class()
	last := s.Start() + s.Units()<<format.UnitShift - size
	n := uint(0)
	for ; b.next <= last && n < batch; b.next += size {
		e := r.Entry(c, b.next)
		if w := e.Load(); w.State() == format.BlockFree && w.Class() == c {
			b.hints[n] = hint{r, unsafe.Add(r.base, b.next), e, w}
			n++
		}
	}
	// The words are this span's only if it is still there.
	if !s.Current() {
		b.region = nil
		return
	}
	if b.next > last {
		b.region = nil
	}
	for i := range n / 2 { // low addresses first, for the prefetcher
		b.hints[i], b.hints[n-1-i] = b.hints[n-1-i], b.hints[i]
	}
	b.n = n
}

// spill makes room in a full bin by offering its oldest blocks to everyone.
//
//go:norace
func (b *bin) spill() {
	for i := range batch {
		t := &b.hints[i]
		proc.Acquired(unsafe.Pointer(t.region))
		t.region.OfferBlock(t.region.offset(t.data))
		*t = b.hints[batch+i]
	}
	b.n = batch
}
