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

// Access is what queues and names need of a shared heap. It is a type of its own so that users'
// pools do not have these methods.
type Access struct {
	Pool *Shared
	Peer *peer.Peer
}

// AccessTo finds the shared heap within p. What is for the error.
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
func (m Access) Resize(grow func() error) error {
	if err := m.Pool.beginWalk(); err != nil {
		return err
	}
	defer m.Pool.endWalk()
	err := grow()
	if m.Pool.wakeWord.Disarm() {
		m.Peer.Wake()
	}
	if area, _ := m.Peer.Queues(false); area != nil { // or else the senders find out when they poll
		area.WakeBacklog()
	}
	return err
}

// EnterNames is peer.Names. Unless it fails, the metadata stays mapped until Exit. Calls do not nest.
func (m Access) EnterNames(create bool) (*names.Area, error) {
	if err := m.Pool.beginWalk(); err != nil {
		return nil, err
	}
	area, err := m.Peer.Names(create)
	if err != nil {
		m.Exit()
	}
	return area, err
}

// Exit follows EnterNames.
func (m Access) Exit() { m.Pool.endWalk() }

// Listen listens for this peer's wake-ups.
func (m Access) Listen() *wake.Listener { return m.Pool.Waker.Listen() }

// VerifyHold checks that b is a hold, or the zero Buffer.
func (m Access) VerifyHold(b mpool.Buffer) error {
	if b == (mpool.Buffer{}) {
		return nil
	}
	return m.Pool.verify(raw.OpenBuffer(b), false)
}

// Usage describes the queues, after recovering the dead.
func (m Access) Usage() ([]format.QueueUsage, error) {
	if err := m.Pool.recoverInSteps(); err != nil {
		return nil, err
	}
	if err := m.Pool.beginWalk(); err != nil {
		return nil, err
	}
	defer m.Pool.endWalk()
	return m.Peer.QueueUsage()
}

// Peers is peer.Peers.
func (m Access) Peers() ([]format.PeerUsage, error) {
	if err := m.Pool.beginWalk(); err != nil {
		return nil, err
	}
	defer m.Pool.endWalk()
	return m.Peer.Peers()
}

// NameUsage is peer.NameUsage.
func (m Access) NameUsage() (usage format.NameUsage, limit int, err error) {
	if err := m.Pool.beginWalk(); err != nil {
		return usage, 0, err
	}
	defer m.Pool.endWalk()
	return m.Peer.NameUsage()
}

// CountUnrouted counts the messages that were sent to a topic that had no queue.
func (m Access) CountUnrouted() (int64, error) {
	if err := m.Pool.beginWalk(); err != nil {
		return 0, err
	}
	defer m.Pool.endWalk()
	area, err := m.Peer.Queues(false)
	if area == nil {
		return 0, err
	}
	return int64(area.Unrouted.Load()), nil
}

// RecoverSuspects recovers the dead, and costs little if there are none.
func (m Access) RecoverSuspects() {
	if m.Pool.lockCache() == nil {
		return
	}
	suspect := m.Peer.AnySuspect()
	if proc.UnlockP(); suspect {
		m.Pool.recoverNow()
	}
}

// Verify checks that b is a hold, and reports whether peer.Seize would take it. The caller
// keeps the metadata mapped.
func (m Access) Verify(b raw.Buffer) (exclusive bool, err error) {
	r, w := m.Pool.region, format.BlockWord(b.Word)
	if b.Origin != &r.Origin {
		return false, core.NotOwned(b)
	}
	if r.Entry(w.Class(), r.offset(b.Data)).Load() == w {
		return true, nil
	}
	return false, m.Pool.verify(b, false)
}

// AllocOutside is Alloc of a block that is not in zone. It does not wait for other peers.
func (m Access) AllocOutside(zone Zone, size int) (raw.Buffer, bool) {
	h := m.Pool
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
func (m Access) Pass(b raw.Buffer, send func(record int, w format.BlockWord)) error {
	withheld, err := m.Peer.Pass(b, send)
	if withheld != 0 {
		m.Pool.freeWhenUnpinned(m.Pool.region, m.Peer.Offset(b), withheld)
	}
	return err
}

// Received comes before the caller touches a buffer that another peer has sent or stored.
func (m Access) Received(b raw.Buffer) {
	m.Pool.invalidatePunched()
	proc.Acquired(b.Data)
}

// FreeQueued frees a queued block as Free would, with a hint. It reports false if the pool is closing.
func (m Access) FreeQueued(offset int, w format.BlockWord) bool {
	return m.Pool.Free(m.Pool.region.buffer(offset, 1, w).Public()) == nil
}
