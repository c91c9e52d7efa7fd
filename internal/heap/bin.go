package heap

import (
	"math"
	"sync/atomic"
	"unsafe"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/proc"
)

const (
	binSize = 32
	batch   = binSize / 2 // hints that a refill or a spill moves

	hintSize = int64(unsafe.Sizeof(hint{}))
)

// An address is a pointer that the collector does not see, so storing one takes no
// write barrier. Something else keeps its target alive.
type address int64

func addressOf[T any](p *T) address { return address(uintptr(unsafe.Pointer(p))) }
func pointer[T any](a address) *T   { return *(**T)(unsafe.Pointer(&a)) }

// A hint names a block by the word that it had when it was seen free. If the word is
// cached, the block is this bin's alone. If not, any use of the block or change to its
// span alters the word, so a stale hint just fails.
type hint struct {
	region, data, entry address
	word                format.BlockWord
}

// A bin is the hints of one class, from the stack's bottom up to top. The fast paths
// pop while top is above floor, and push while it is below ceiling. Neither holds in a bin
// that is closed, as a new one is.
type bin struct {
	top            address
	floor, ceiling atomic.Int64
	stack          *stack // nil until the bin is first opened
}

type stack struct {
	hints  [binSize]hint
	bottom address

	region *region // where refill goes on, if it is set
	span   format.Span
	next   int // the offset there
}

func (b *bin) canPop(top address) bool  { return int64(top) > b.floor.Load() }
func (b *bin) canPush(top address) bool { return int64(top) < b.ceiling.Load() }

//go:norace
func (b *bin) push(t hint) { b.pushAt(b.top, t) }

//go:norace
func (b *bin) pushAt(top address, t hint) {
	*pointer[hint](top) = t
	b.top = top + address(hintSize)
}

// The methods below need cache.busy.

func (b *bin) closed() bool { return b.ceiling.Load() == 0 }

func (b *bin) close() {
	if !b.closed() {
		b.floor.Store(math.MaxInt64)
		b.ceiling.Store(0)
	}
}

// open opens a bin of this P's, and reports whether it was closed. The caller must then
// wake the waiters, whom a free into an open bin does not wake.
//
//go:norace
func (c *cache) open(b *bin) bool {
	if !b.closed() {
		return false
	}
	if b.stack == nil {
		b.stack = new(stack)
	}
	b.keep(b.hints())
	b.floor.Store(int64(b.stack.bottom))
	b.ceiling.Store(int64(b.stack.bottom) + binSize*hintSize)
	c.active.Store(true)
	return true
}

//go:norace
func (b *bin) hints() []hint {
	top := b.top // once, since the owner may be moving it
	if b.stack == nil || top <= b.stack.bottom {
		return nil
	}
	return unsafe.Slice(pointer[hint](b.stack.bottom), int64(top-b.stack.bottom)/hintSize)
}

// keep makes hints all that the bin has.
//
//go:norace
func (b *bin) keep(hints []hint) {
	b.stack.bottom = addressOf(&b.stack.hints[0])
	b.top = b.stack.bottom
	for _, t := range hints {
		b.push(t)
	}
}

// drain takes the hints out of a closed bin, which may be another P's.
//
//go:norace
func (b *bin) drain() {
	hints := b.hints()
	for _, t := range hints {
		t.release()
	}
	if len(hints) > 0 {
		b.stack.bottom += address(int64(len(hints)) * hintSize)
	}
}

// spill makes room in a full bin by offering its oldest blocks to everyone.
//
//go:norace
func (b *bin) spill() {
	hints := b.hints()
	for _, t := range hints[:batch] {
		t.release()
	}
	b.keep(hints[batch:])
}

// release makes the block of a hint that is being dropped easy for others to find.
//
//go:norace
func (t hint) release() {
	r := pointer[region](t.region)
	proc.Acquired(unsafe.Pointer(r))
	offset := int(t.data - addressOf((*byte)(r.base)))
	if t.word.Cached() {
		pointer[format.Entry](t.entry).Word.Store(uint64(t.word.As(format.BlockFree)))
		r.Dirty.Add(offset >> format.UnitShift)
	}
	r.OfferBlock(offset)
}

// refill fills an empty bin with the next free blocks of its span.
//
//go:norace
func (b *bin) refill() {
	st := b.stack
	r, s := st.region, st.span
	proc.Acquired(unsafe.Pointer(r))
	size, c := s.BlockSize(), s.Class()
	last := s.Start() + s.Units()<<format.UnitShift - size
	var found [batch]hint
	n := batch // from the end, so that low addresses are popped first, for the prefetcher
	for ; st.next <= last && n > 0; st.next += size {
		e := r.Entry(c, st.next)
		if w := e.Load(); w.Available() && w.Class() == c {
			n--
			found[n] = r.hint(st.next, e, w)
		}
	}
	// The words are this span's only if it is still there.
	current := s.Current()
	if current {
		b.keep(found[n:])
	}
	if !current || st.next > last {
		st.region = nil
	}
}

func (r *region) hint(offset int, e *format.Entry, w format.BlockWord) hint {
	return hint{addressOf(r), addressOf((*byte)(r.base)) + address(offset), addressOf(e), w}
}
