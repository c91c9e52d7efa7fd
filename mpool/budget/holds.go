package budget

import (
	"math/bits"

	"github.com/mcapool/mcapool/mpool"
)

// holds is a set of buffers, by their addresses. It probes linearly, and is several times as fast as a map.
type holds struct {
	slots []mpool.Buffer // a power of two, and at most half in use
	count int
}

func (h *holds) home(b mpool.Buffer) int {
	return int(uint64(b.Addr()) * 0x9e3779b97f4a7c15 >> (bits.LeadingZeros64(uint64(len(h.slots)-1)) & 63))
}

// find returns the slot that has b's address, or else the one for it. There are slots.
func (h *holds) find(b mpool.Buffer) int {
	i := h.home(b)
	for h.slots[i].Addr() != b.Addr() && h.slots[i].Addr() != 0 {
		i = (i + 1) & (len(h.slots) - 1)
	}
	return i
}

// add returns the size of an earlier buffer at that address, which must have been freed.
func (h *holds) add(b mpool.Buffer) (replaced int) {
	if 2*h.count >= len(h.slots) {
		h.resize(max(2*len(h.slots), 8))
	}
	slot := &h.slots[h.find(b)]
	if replaced = len(slot.Bytes()); replaced == 0 {
		h.count++
	}
	*slot = b
	return replaced
}

func (h *holds) resize(slots int) {
	all := h.list()
	h.slots = make([]mpool.Buffer, slots)
	for _, b := range all {
		h.slots[h.find(b)] = b
	}
}

// remove reports whether b was there.
func (h *holds) remove(b mpool.Buffer) bool {
	if h.count == 0 || b.Addr() == 0 {
		return false
	}
	hole, mask := h.find(b), len(h.slots)-1
	if h.slots[hole] != b {
		return false
	}
	// Each later buffer of the run moves into the hole, unless that lies before its home.
	for i := (hole + 1) & mask; h.slots[i].Addr() != 0; i = (i + 1) & mask {
		if (i-h.home(h.slots[i]))&mask >= (i-hole)&mask {
			h.slots[hole], hole = h.slots[i], i
		}
	}
	h.slots[hole] = mpool.Buffer{}
	if h.count--; h.count*16 < len(h.slots) && len(h.slots) > 256 {
		h.resize(len(h.slots) / 4)
	}
	return true
}

func (h *holds) list() []mpool.Buffer {
	all := make([]mpool.Buffer, 0, h.count)
	for _, b := range h.slots {
		if b.Addr() != 0 {
			all = append(all, b)
		}
	}
	return all
}
