package heap

import (
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
)

// TryAlloc implements core.Allocator. It opens a span only on pages that are committed, and
// only for a class whose every block needs one.
//
//go:norace
func (h *Heap) TryAlloc(size, align int) (raw.Buffer, bool) {
	want := newRequest(size, align)
	b, err := h.reuse(want)
	switch whole := want.own == format.ExactClass || want.own.Whole(); {
	case err == nil:
	case !whole:
		if want.class = h.coarse.standIns[want.own]; want.class != 0 {
			b, err = h.reuse(want)
		}
	case h.mu.TryLock():
		if !h.Closed.Load() {
			b, err = h.placeIn(want.bestShape(), want, onGrid|backedOnly)
		}
		h.mu.Unlock()
	}
	return h.found(b, err)
}

// SearchMapped implements core.Allocator. It finds nothing while the heap is locked, since
// that may be for the source.
func (h *Heap) SearchMapped(size, align int) (raw.Buffer, bool) {
	if !h.mu.TryLock() {
		return raw.Buffer{}, false
	}
	h.mu.Unlock()
	return h.found(h.searchUntilQuiet(h.coarsen(newRequest(size, align))))
}

// found ends a search as Search does.
func (h *Heap) found(b raw.Buffer, err error) (raw.Buffer, bool) {
	if err != nil {
		return raw.Buffer{}, false
	}
	h.invalidatePunched()
	proc.Acquired(b.Data)
	return b, true
}

// TryAlloc implements core.Allocator. It finds nothing while any peer has a turn.
func (h *Shared) TryAlloc(size, align int) (raw.Buffer, bool) {
	if h.lockCache() == nil {
		return raw.Buffer{}, false
	}
	turn := h.region.Header.Turn.Load()
	if proc.UnlockP(); turn != 0 {
		return raw.Buffer{}, false
	}
	return h.Heap.TryAlloc(size, align)
}

// Arm implements core.Allocator. The search that follows sweeps, so the next free makes a
// unit dirty, and finds the wake word armed.
func (h *Heap) Arm() { h.wakeWord.Arm() }

// wakeWaiters wakes any sleepers. The caller holds a lock, but not its P.
func (h *Heap) wakeWaiters() {
	if h.wakeWord.Disarm() {
		h.peers.Wake()
	}
}

// unlockCache unlocks the P, and then wakes the sleepers if the caller has disarmed the
// wake word. That takes a lock or a system call, which a locked P must not wait for.
func (h *Heap) unlockCache(disarmed bool) {
	proc.UnlockP()
	if disarmed {
		h.peers.Wake()
	}
}
