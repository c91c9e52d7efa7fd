package heap

import (
	"errors"
	"fmt"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/names"
	"github.com/mcapool/mcapool/internal/peer"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/wake"
	"github.com/mcapool/mcapool/mpool"
)

// Access is what queues, names, budgets and metrics need of a shared heap. It is a type of
// its own so that users' pools do not have these methods.
type Access struct {
	Pool *Shared
	Peer *peer.Peer
}

// AccessTo finds the shared heap within p. What names, for the error, the thing that another pool lacks.
func AccessTo(p mpool.Mpool, what string) (Access, error) {
	access, ok := FindAccess(p)
	switch {
	case p == nil:
		return Access{}, core.ErrNilPool
	case !ok:
		return Access{}, fmt.Errorf("mpool: %w: this pool is not shared with other processes, so it has no %s: use the sm component", errors.ErrUnsupported, what)
	}
	return access, nil
}

// FindAccess is AccessTo for a caller to whom any pool will do.
func FindAccess(p mpool.Mpool) (Access, bool) {
	if h, ok := mpool.As[*Shared](p); ok {
		return Access{h, h.peer}, true
	}
	return Access{}, false
}

// Resize has grow raise the segment's size, and wakes those who wait for room.
func (a Access) Resize(grow func() error) error {
	if err := a.Pool.beginWalk(); err != nil {
		return err
	}
	defer a.Pool.endWalk()
	err := grow()
	if a.Pool.wakeWord.Disarm() {
		a.Peer.Wake()
	}
	if area, _ := a.Peer.Queues(false); area != nil { // or else the senders find out when they poll
		area.WakeBacklog()
	}
	return err
}

// EnterNames is peer.Names. Unless it fails, the metadata stays mapped until Exit. Calls do not nest.
func (a Access) EnterNames(create bool) (*names.Area, error) {
	if err := a.Pool.beginWalk(); err != nil {
		return nil, err
	}
	area, err := a.Peer.Names(create)
	if err != nil {
		a.Exit()
	}
	return area, err
}

// Exit follows EnterNames.
func (a Access) Exit() { a.Pool.endWalk() }

// Listen listens for this peer's wake-ups.
func (a Access) Listen() *wake.Listener { return a.Pool.Waker.Listen() }

// VerifyHold checks that b is a hold, or the zero Buffer.
func (a Access) VerifyHold(b mpool.Buffer) error {
	if b == (mpool.Buffer{}) {
		return nil
	}
	return a.Pool.verify(raw.OpenBuffer(b), false)
}

// Usage describes the queues, after recovering the dead.
func (a Access) Usage() ([]format.QueueUsage, error) {
	if err := a.Pool.recoverInSteps(); err != nil {
		return nil, err
	}
	if err := a.Pool.beginWalk(); err != nil {
		return nil, err
	}
	defer a.Pool.endWalk()
	return a.Peer.QueueUsage()
}

// Peers is peer.Peers.
func (a Access) Peers() ([]format.PeerUsage, error) {
	if err := a.Pool.beginWalk(); err != nil {
		return nil, err
	}
	defer a.Pool.endWalk()
	return a.Peer.Peers()
}

// NameUsage is peer.NameUsage.
func (a Access) NameUsage() (usage format.NameUsage, limit int, err error) {
	if err := a.Pool.beginWalk(); err != nil {
		return usage, 0, err
	}
	defer a.Pool.endWalk()
	return a.Peer.NameUsage()
}

// CountUnrouted counts the messages that were sent to a topic that had no queue.
func (a Access) CountUnrouted() (int64, error) {
	if err := a.Pool.beginWalk(); err != nil {
		return 0, err
	}
	defer a.Pool.endWalk()
	area, err := a.Peer.Queues(false)
	if area == nil {
		return 0, err
	}
	return int64(area.Unrouted.Load()), nil
}

// RecoverSuspects recovers the dead, and costs little if there are none.
func (a Access) RecoverSuspects() {
	if a.Pool.lockCache() == nil {
		return
	}
	suspect := a.Peer.AnySuspect()
	if proc.UnlockP(); suspect {
		a.Pool.recoverNow()
	}
}

// Verify checks that b is a hold, and reports whether peer.Seize would take it. The caller
// keeps the metadata mapped.
func (a Access) Verify(b raw.Buffer) (exclusive bool, err error) {
	r, w := a.Pool.region, format.BlockWord(b.Word)
	if b.Origin != &r.Origin {
		return false, core.NotOwned(b)
	}
	if r.Entry(w.Class(), r.offset(b.Data)).Load() == w {
		return true, nil
	}
	return false, a.Pool.verify(b, false)
}

// AllocOutside is Alloc of a block that is not in zone. It does not wait for other peers.
func (a Access) AllocOutside(zone Zone, size int) (raw.Buffer, bool) {
	h := a.Pool
	want := h.coarsen(newRequest(size, 0))
	want.avoid = zone
	if h.lock() != nil {
		return raw.Buffer{}, false
	}
	h.sweep()
	b, ok := h.takeOffered(want.class, want)
	var err error
	if !ok {
		if b, err = h.placeIn(want.bestShape(), want, 0); err != nil {
			b, err = h.placeIn(want.leastShape(), want, 0)
		}
	}
	h.mu.Unlock()
	return h.found(b, err)
}

// Pass is peer.Pass.
func (a Access) Pass(b raw.Buffer, send func(record int, w format.BlockWord)) error {
	withheld, err := a.Peer.Pass(b, send)
	if withheld != 0 {
		a.Pool.freeWhenUnpinned(a.Pool.region, a.Peer.Offset(b), withheld)
	}
	return err
}

// Received comes before the caller touches a buffer that another peer has sent or stored.
func (a Access) Received(b raw.Buffer) {
	a.Pool.invalidatePunched()
	proc.Acquired(b.Data)
}

// FreeQueued frees a queued block as Free would, with a hint. It reports false if the pool is closing.
func (a Access) FreeQueued(offset int, w format.BlockWord) bool {
	return a.Pool.Free(a.Pool.region.buffer(offset, 1, w).Public()) == nil
}
