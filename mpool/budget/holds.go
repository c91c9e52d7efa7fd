package budget

import (
	"unsafe"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// holds is a set of buffers, by their addresses. It probes linearly, and is several times as fast as a map.
// Buffers are compared and stored field by field, since they arrive in registers.
type holds struct {
	slots []raw.Buffer // a power of two, and at most half in use
	count int
}

func (h *holds) home(data unsafe.Pointer) int {
	return int(uint64(uintptr(data))*0x9e3779b97f4a7c15>>32) & (len(h.slots) - 1)
}

// find returns the slot that has an address, or else the one for it. There are slots.
func (h *holds) find(data unsafe.Pointer) int {
	i := h.home(data)
	for h.slots[i].Data != data && h.slots[i].Data != nil {
		i = (i + 1) & (len(h.slots) - 1)
	}
	return i
}

// add returns the size of an earlier buffer at that address, which must have been freed.
func (h *holds) add(b raw.Buffer) (replaced int) {
	if 2*h.count >= len(h.slots) {
		h.resize(max(2*len(h.slots), 8))
	}
	slot := &h.slots[h.find(b.Data)]
	if slot.Data == nil {
		h.count++
	} else {
		replaced = slot.Size
	}
	slot.Data, slot.Size, slot.Origin, slot.Word = b.Data, b.Size, b.Origin, b.Word
	return replaced
}

func (h *holds) resize(slots int) {
	old := h.slots
	h.slots = make([]raw.Buffer, slots)
	for _, b := range old {
		if b.Data != nil {
			h.slots[h.find(b.Data)] = b
		}
	}
}

// remove reports whether b was there.
func (h *holds) remove(b raw.Buffer) bool {
	if h.count == 0 || b.Data == nil {
		return false
	}
	i := h.find(b.Data)
	if slot := &h.slots[i]; slot.Data == nil || slot.Word != b.Word || slot.Origin != b.Origin {
		return false
	}
	h.vacate(i)
	return true
}

// take removes and returns the buffer that starts where mem does. Its Data is nil if there is none.
func (h *holds) take(mem []byte) (b raw.Buffer) {
	if h.count == 0 || cap(mem) == 0 {
		return b
	}
	i := h.find(unsafe.Pointer(unsafe.SliceData(mem)))
	if b = h.slots[i]; b.Data != nil {
		h.vacate(i)
	}
	return b
}

func (h *holds) vacate(hole int) {
	mask := len(h.slots) - 1
	// Each later buffer of the run moves into the hole, unless that lies before its home.
	for i := (hole + 1) & mask; h.slots[i].Data != nil; i = (i + 1) & mask {
		if (i-h.home(h.slots[i].Data))&mask >= (i-hole)&mask {
			h.slots[hole], hole = h.slots[i], i
		}
	}
	h.slots[hole].Data = nil
	if h.count--; h.count*16 < len(h.slots) && len(h.slots) > 256 {
		h.resize(len(h.slots) / 4)
	}
}

func (h *holds) list() []mpool.Buffer {
	all := make([]mpool.Buffer, 0, h.count)
	for _, b := range h.slots {
		if b.Data != nil {
			all = append(all, b.Public())
		}
	}
	return all
}
