package heap

import (
	"sync/atomic"
	"unsafe"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
)

// region is this process's view of one region and its metadata.
type region struct {
	raw.Origin // first, so that a Buffer's origin leads here
	base       unsafe.Pointer
	format.Meta

	mapping *core.Mapping
	madeFor int // the units of the span that it was mapped for, if it is a part of a capped pool: see growth.go

	// What this process remembers of its searches.
	offersSeen [format.NumClasses]atomic.Uint64 // header.Offers when the room bitmap was last found empty
	lastOffer  [format.NumClasses]atomic.Int32
	searches   [numConstraints][numKinds]search // under Heap.mu
	idle       format.Bitmap                    // likewise, and only if private: see decay.go
}

func (r *region) bind(h *Heap, m *core.Mapping) {
	r.mapping = m
	r.base = unsafe.Pointer(unsafe.SliceData(m.Data))
	r.Keys.Store(m.Keys())
	r.Clear = h.OpaqueClear()
	r.Own(h.owner())
	proc.Releasing(unsafe.Pointer(r))
}

func regionOf(b raw.Buffer) *region { return (*region)(unsafe.Pointer(b.Origin)) }

func (r *region) offset(data unsafe.Pointer) int { return int(uintptr(data) - uintptr(r.base)) }

func (r *region) buffer(offset, size int, w format.BlockWord) raw.Buffer {
	return raw.Buffer{Data: unsafe.Add(r.base, offset), Size: size, Origin: &r.Origin, Word: uint64(w)}
}
