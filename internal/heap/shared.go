package heap

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/peer"
	"github.com/mcapool/mcapool/internal/pins"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// Shared is a heap in a segment. It is an mpool.SharePool too, and its own supply.
type Shared struct {
	*Heap
	peer   *peer.Peer
	region *region
	grain  int // of Trim
	payers payers
}

// Join maps a segment, and attaches to it as a new peer.
func Join(pool *core.Pool, segment peer.Segment) (*Shared, error) {
	settings := segment.Settings()
	m, err := pool.MapSegment(segment.Size, settings.Greatest())
	if err != nil {
		return nil, err
	}
	r := &region{Meta: *format.NewMeta(settings.Meta, settings.Identity)}
	if pool.PageSize == sys.PageSize {
		r.Reserve(sys.PageSize, sys.SetAccessible)
	}
	h := &Shared{Heap: newHeap(pool), region: r, grain: max(format.UnitSize, pool.PageSize, settings.HugePageSize)}
	h.supply, h.wakeWord = h, &r.Header.WakeWord
	r.bind(h.Heap, m)
	h.peer, err = peer.Join(pool, segment, peer.Region{
		Meta: &r.Meta, Data: m.Data, Origin: &r.Origin,
		LockP:           func() bool { return h.lockCache() != nil },
		ReleaseUnmarked: func(from, to int) { h.releaseUnmarked(r, from, to) },
	})
	if err != nil {
		return nil, errors.Join(err, m.Unmap())
	}
	h.peers, h.slot, h.held = h.peer, h.peer.Slot, format.HeldBy(h.peer.Slot)
	h.setRegions([]*region{r})
	if settings.Size < settings.Greatest() {
		pool.Grown = h.size
	}
	return h, nil
}

// size returns 0 once the pool is closed.
func (h *Shared) size() int {
	if h.lockCache() == nil {
		return 0
	}
	defer proc.UnlockP()
	return h.region.Size()
}

// Share implements mpool.SharePool.
func (h *Shared) Share(b mpool.Buffer) (mpool.Handle, error) {
	handle, err := h.peer.Share(raw.OpenBuffer(b))
	if errors.Is(err, mpool.ErrNoMemory) && h.recoverNow() { // the dead may have had the records
		handle, err = h.peer.Share(raw.OpenBuffer(b))
	}
	return handle, err
}

// Transfer implements mpool.SharePool.
func (h *Shared) Transfer(buffer mpool.Buffer) (mpool.Handle, error) {
	payer := Access{h, h.peer}.PayerOf(buffer)
	handle, err := h.transfer(buffer)
	if err == nil && payer != nil {
		payer.Sent(buffer)
	}
	return handle, err
}

func (h *Shared) transfer(buffer mpool.Buffer) (mpool.Handle, error) {
	buffer, err := h.transferable(buffer)
	if err != nil {
		return mpool.Handle{}, err
	}
	b, err := h.reissue(raw.OpenBuffer(buffer))
	if err != nil && h.verify(raw.OpenBuffer(buffer), true) == nil { // which recovers dead holders
		b, err = h.reissue(raw.OpenBuffer(buffer))
	}
	if err != nil {
		return mpool.Handle{}, err
	}
	return h.peer.Transfer(b)
}

// transferable returns a buffer that no pin reaches: the one given, or a copy that
// has taken its place.
func (h *Shared) transferable(buffer mpool.Buffer) (mpool.Buffer, error) {
	if !h.Pins.Guard.Any() {
		return buffer, nil
	}
	b := raw.OpenBuffer(buffer)
	reach, err := h.evictPins(b)
	switch reach {
	case pins.Stuck:
		err = fmt.Errorf("%w: %s could not be deregistered, so a device may still write to it: transfer a copy", mpool.ErrInvalid, core.Describe(b))
	case pins.Registered:
		if buffer, err = h.relocate(b, b.Size); err != nil {
			err = fmt.Errorf("%s is registered, so Transfer must copy it unless you deregister it first: %w", core.Describe(b), h.CountRefusal(err))
		}
	}
	return buffer, err
}

// Import implements mpool.SharePool.
func (h *Shared) Import(handle mpool.Handle) (mpool.Buffer, error) {
	h.invalidatePunched() // any hole where the block lies is older than its handle
	return h.peer.Import(handle)
}

// ReleaseIdle implements core.Allocator.
func (h *Shared) ReleaseIdle(pages bool) (bool, error) {
	defer h.invalidatePunched() // or a registration cache would keep the old pages in memory
	return h.Heap.ReleaseIdle(pages)
}

func (*Shared) grow(request, *[]*region) error { return errNoRoom }
func (*Shared) unmapIdle() (bool, error)       { return false, nil }
func (*Shared) unmapRetired() error            { return nil }

func (h *Shared) metadataBytes() (int, error) { return h.peer.MetadataBytes() }

// trimRun is short, since a peer that is stopped in Trim keeps that much from the others.
func (h *Shared) trimRun() (grain, run int) {
	const part, most = 32, 512 << 10
	return h.grain, max(h.grain, min(1<<bits.Len(uint(h.region.Size()/part))/2, most))
}

// release counts the hole first, in case this peer dies. After an error, a part of
// the pages may be gone.
func (*Shared) release(r *region, from, to int) (bool, error) {
	r.Header.Punches.Advance()
	released, err := r.mapping.Release(from<<format.UnitShift, (to-from)<<format.UnitShift)
	return released || err != nil, err
}

func (h *Shared) refuse(want request, cause error) (raw.Buffer, error) {
	full := errors.Is(cause, errNoRoom)
	if h.lock() == nil {
		form := want.leastShape()
		expired := h.peer.ExpireOrphans(peer.Need{Size: want.size, Align: want.align, Class: want.class, Units: form.units, Step: form.step, BackedOnly: !full})
		if h.mu.Unlock(); expired {
			if b, err := h.searchUntilQuiet(want); !lacksRoom(err) {
				return b, err
			}
		}
	}
	if full {
		cause = h.LimitsNow().Full(want.size)
	}
	if errors.Is(cause, mpool.ErrNoMemory) {
		cause = h.peer.Explain(cause)
	}
	return raw.Buffer{}, cause
}

// shutdown leaves the metadata for the source to unmap, once no pin reaches a block.
func (h *Shared) shutdown() error {
	h.peer.StopWaits()
	loans := h.peer.StopQueues()
	h.stop()
	defer h.mu.Unlock()
	h.peer.StopCounting()
	r, guard := h.region, &h.Pins.Guard
	leaked := append(h.peer.Held(), h.leaksIn(r)...)
	held := slices.Concat(leaked, loans)
	err := errors.Join(core.Leak(held), h.endRegion(r, held))
	if errors.Is(err, core.ErrStillShared) {
		return err
	}
	// Only now that the data is out of this process's reach may others have its blocks.
	h.peer.Detach()
	if guard.Any() {
		for _, mem := range leaked {
			h.freeLeak(int(raw.Addr(mem) - uintptr(r.base)))
		}
	}
	return errors.Join(err, guard.AfterUnpin(func() error {
		if guard.Any() { // a pin is stuck, so the slot keeps its blocks until the process ends
			return nil
		}
		h.withheld.end()
		return h.peer.Leave()
	}))
}

// freeLeak gives up a leaked block, for a peer that must stay for the sake of others
// that are pinned. A pin still reaches the segment's pages, not their private copy.
func (h *Shared) freeLeak(offset int) {
	if r := h.region; !h.peer.Keep(offset) {
		e := r.Entry(r.SpanAt(offset>>format.UnitShift).Class(), offset)
		w := e.Load().Withheld()
		e.Word.Store(uint64(w))
		h.freeWhenUnpinned(r, offset, w)
	}
}
