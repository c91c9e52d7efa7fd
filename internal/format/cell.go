package format

import (
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/mcapool/mcapool/internal/step"
)

// Cell is one word of metadata. Other peers see each write, so crash tests can
// stop a process on either side of it.
type Cell struct{ v atomic.Uint64 }

func (c *Cell) Load() uint64 { return c.v.Load() }

func (c *Cell) Store(v uint64) {
	step.Point()
	c.v.Store(v)
	step.Point()
}

func (c *Cell) CAS(old, v uint64) bool {
	step.Point()
	ok := c.v.CompareAndSwap(old, v)
	step.Point()
	return ok
}

func (c *Cell) Advance() {
	step.Point()
	c.v.Add(1)
	step.Point()
}

// Count is Advance where crash tests need not stop: nothing depends on the value.
func (c *Cell) Count() { c.v.Add(1) }

func (c *Cell) Set(bits uint64) {
	step.Point()
	c.v.Or(bits)
	step.Point()
}

func (c *Cell) Clear(bits uint64) {
	step.Point()
	c.v.And(^bits)
	step.Point()
}

// Raise makes the cell at least v.
func (c *Cell) Raise(v uint64) {
	for old := c.Load(); old < v && !c.CAS(old, v); {
		old = c.Load()
	}
}

func (e *Entry) Load() BlockWord           { return BlockWord(e.Word.Load()) }
func (e *Entry) CAS(old, w BlockWord) bool { return e.Word.CAS(uint64(old), uint64(w)) }
func (e *Entry) LoadNote() uint64          { return atomic.LoadUint64(&e.Note) }

// Grant gives a cached block its holder.
//
//go:norace
func (e *Entry) Grant(w BlockWord) { *(*BlockWord)(unsafe.Pointer(&e.Word)) = w }

// prepare writes a cell that nobody else reads until a later write publishes it,
// such as the word of a closed block. It therefore needs no bus lock.
//
//go:norace
func (c *Cell) prepare(v uint64) {
	step.Point()
	*(*uint64)(unsafe.Pointer(c)) = v
}

// Write is prepare where crash tests need not stop: recovery reads the cell only after a later write.
//
//go:norace
func (c *Cell) Write(v uint64) { *(*uint64)(unsafe.Pointer(c)) = v }

// Put is Store for a writer that reads nothing which must be ordered after it. Where
// the processor keeps stores in order, it does not wait for the earlier ones to miss the cache.
func (c *Cell) Put(v uint64) {
	if runtime.GOARCH != "amd64" {
		c.Store(v)
		return
	}
	c.prepare(v)
	step.Point()
}

func (r *Record) Load() RecordWord           { return RecordWord(r.Control.Load()) }
func (r *Record) CAS(old, w RecordWord) bool { return r.Control.CAS(uint64(old), uint64(w)) }

// A WakeWord is not zero while somebody wants to be woken by the next free.
type WakeWord struct{ cell Cell }

// Arm asks for that.
func (w *WakeWord) Arm() { w.cell.Store(1) }

// Disarm reports whether the caller must wake the sleepers.
func (w *WakeWord) Disarm() bool {
	armed := w.cell.Load()
	return armed != 0 && w.cell.CAS(armed, 0)
}
