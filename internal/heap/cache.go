package heap

import (
	"unsafe"

	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
)

// A cache belongs to whichever goroutine is pinned to its P. The race detector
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
	entry  *entry
	word   blockWord
}

// bin is a stack of hints for one class.
type bin struct {
	hints [binSize]hint
	n     uint
	span  span // where refill goes on, if span.r is set
	next  int  // the offset there
}

type cache struct {
	bins [numClasses]bin
}

// cacheOf returns P's cache, or nil if it has none yet or the heap is closed.
func (h *Heap) cacheOf(p int) *cache {
	if caches := h.caches.Load(); caches != nil && p < len(*caches) {
		return (*caches)[p]
	}
	return nil
}

// pin pins the goroutine and returns its P's cache. If the heap is closed it
// returns nil, and the goroutine is not pinned.
func (h *Heap) pin() *cache {
	for {
		p := proc.Pin()
		if c := h.cacheOf(p); c != nil {
			return c
		}
		proc.Unpin()
		if !h.addCache(p) {
			return nil
		}
	}
}

// pinFor is pin for work on b, which it checks to be of this heap.
func (h *Heap) pinFor(b raw.Buffer) (*cache, error) {
	c := h.pin()
	if c == nil {
		return nil, ErrClosed
	}
	if !h.owns(b) {
		proc.Unpin()
		return nil, Stranger(b)
	}
	return c, nil
}

func (h *Heap) addCache(p int) bool {
	h.cacheMu.Lock()
	defer h.cacheMu.Unlock()
	if h.closed.Load() {
		return false
	}
	if h.cacheOf(p) != nil {
		return true
	}
	c := new(cache)
	c.bins[exactClass].n = binSize // always full, so that Free offers these blocks instead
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

// dropCaches forgets every hint, and returns when no goroutine is still pinned
// to an old cache.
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
		c := h.pin()
		if c == nil {
			return raw.Buffer{}, ErrClosed
		}
		b := &c.bins[want.class]
		for b.n > 0 && uintptr(b.hints[b.n-1].data)&uintptr(want.align-1) == 0 {
			b.n--
			t := &b.hints[b.n]
			proc.Acquired(unsafe.Pointer(t.region))
			if got, ok := h.take(t.region, t.region.offset(t.data), t.entry, t.word, want); ok {
				proc.Unpin()
				return got, nil
			}
		}
		// One span at a time keeps the goroutine pinned briefly.
		more, rang := want.align <= UnitSize, false
		if more && b.span.r == nil {
			more = h.adoptOffer(b, want.class)
			rang = more && h.ring()
		}
		missed := h.missedPunches()
		if more && !missed {
			b.refill()
		}
		h.unpin(rang)
		if missed {
			h.invalidatePunched()
		}
		if !more {
			return raw.Buffer{}, errNoRoom
		}
	}
}

//go:norace
func (h *Heap) adoptOffer(b *bin, c class) bool {
	for _, r := range h.allRegions() {
		if head, ok := r.nextOffer(c); ok && !r.lost() {
			r.withdraw(c, head)
			if s := r.spanFrom(head); s.open() && s.class() == c {
				b.span, b.next = s, s.start()
			}
			return true
		}
	}
	return false
}

// adopt has this P refill from s, so that Ps do not share cache lines.
//
//go:norace
func (h *Heap) adopt(s span) {
	if c := h.pin(); c != nil {
		if b := &c.bins[s.class()]; !s.r.lost() {
			b.span, b.next = s, s.start()
		}
		proc.Unpin()
	}
}

// refill fills an empty bin with the next free blocks of its span.
//
//go:norace
func (b *bin) refill() {
	s := b.span
	if s.r == nil {
		return
	}
	proc.Acquired(unsafe.Pointer(s.r))
	size, c := s.blockSize(), s.class()
	last := s.start() + s.units()<<unitShift - size
	n := uint(0)
	for ; b.next <= last && n < batch; b.next += size {
		e := s.r.entry(c, b.next)
		if w := e.load(); w.state() == blockFree && w.class() == c {
			b.hints[n] = hint{s.r, unsafe.Add(s.r.base, b.next), e, w}
			n++
		}
	}
	// The words are this span's only if it is still there.
	if !s.current() {
		b.span.r = nil
		return
	}
	if b.next > last {
		b.span.r = nil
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
		t.region.offerBlock(t.region.offset(t.data))
		*t = b.hints[batch+i]
	}
	b.n = batch
}

func (r *region) offerBlock(offset int) {
	if s := r.spanAt(offset >> unitShift); s.open() && !r.room(s.class()).has(s.head) {
		s.offer()
	}
}
