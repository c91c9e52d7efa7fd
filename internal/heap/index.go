package heap

import (
	"math/bits"

	"github.com/mcapool/mcapool/internal/format"
)

// Regions start at multiples of format.MaxAlign, so no two share a chunk of that size.
// An index has each region in the slots of its chunks, modulo its length. The kernel maps
// regions close together, so few chunks share a slot.
type index []*region

// maxIndex slots cover 64 GiB.
const maxIndex = 1 << 15

func (x index) slot(addr uintptr) **region { return &x[addr/format.MaxAlign&uintptr(len(x)-1)] }

func newIndex(regions []*region) index {
	if len(regions) == 1 {
		return regions
	}
	chunks := 0
	for _, r := range regions {
		chunks += r.MaxSize()/format.MaxAlign + 1
	}
	x := make(index, min(2<<bits.Len(uint(chunks)), maxIndex))
	for _, r := range regions {
		for at := 0; at < min(r.MaxSize(), len(x)*format.MaxAlign); at += format.MaxAlign {
			*x.slot(uintptr(r.base) + uintptr(at)) = r
		}
	}
	return x
}

// setRegions is for a caller that holds h.mu, or has the heap to itself.
func (h *Heap) setRegions(regions []*region) {
	x := newIndex(regions)
	h.index.Store(&x)
	h.regions.Store(&regions)
}

// regionAt returns the region that has addr, or nil, and the offset there.
func (h *Heap) regionAt(addr uintptr) (*region, int) {
	if r := *h.index.Load().slot(addr); r != nil && r.Contains(addr-uintptr(r.base)) {
		return r, int(addr - uintptr(r.base))
	}
	for _, r := range h.allRegions() {
		if offset := addr - uintptr(r.base); r.Contains(offset) {
			return r, int(offset)
		}
	}
	return nil, 0
}
