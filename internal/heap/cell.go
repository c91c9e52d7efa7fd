package heap

import (
	"sync/atomic"
	"unsafe"

	"github.com/mcapool/mcapool/internal/step"
)

// cell is one word of metadata. Other peers see each write, so crash tests can
// stop a process on either side of it.
type cell struct{ v atomic.Uint64 }

func (c *cell) load() uint64 { return c.v.Load() }

func (c *cell) store(v uint64) {
	step.Point()
	c.v.Store(v)
	step.Point()
}

func (c *cell) swap(old, v uint64) bool {
	step.Point()
	ok := c.v.CompareAndSwap(old, v)
	step.Point()
	return ok
}

func (c *cell) advance() {
	step.Point()
	c.v.Add(1)
	step.Point()
}

func (c *cell) set(bits uint64) {
	step.Point()
	c.v.Or(bits)
	step.Point()
}

func (c *cell) clear(bits uint64) {
	step.Point()
	c.v.And(^bits)
	step.Point()
}

// raise makes the cell at least v.
func (c *cell) raise(v uint64) {
	for old := c.load(); old < v && !c.swap(old, v); {
		old = c.load()
	}
}

func (e *entry) load() blockWord            { return blockWord(e.word.load()) }
func (e *entry) swap(old, w blockWord) bool { return e.word.swap(uint64(old), uint64(w)) }
func (e *entry) loadNote() uint64           { return atomic.LoadUint64(&e.note) }

// prepare writes a cell that nobody else reads until a later write publishes it,
// such as the word of a closed block. It therefore needs no bus lock.
//
//go:norace
func (c *cell) prepare(v uint64) {
	step.Point()
	*(*uint64)(unsafe.Pointer(c)) = v
}

func (r *record) load() recordWord            { return recordWord(r.control.load()) }
func (r *record) swap(old, w recordWord) bool { return r.control.swap(uint64(old), uint64(w)) }
