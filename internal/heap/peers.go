package heap

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"
	"unsafe"

	"github.com/mcapool/mcapool/mpool"
)

// patience is how long a request that would be refused waits, once, for a peer
// that holds free memory and shows no progress. After that the peer counts as
// stopped, and its claims as its memory.
const patience = 25 * time.Millisecond

// peerSet is a set of slots in this process's own memory.
type peerSet [MaxPeers / 64]uint64

func (s *peerSet) add(peer int)      { s[peer>>6] |= 1 << (peer & 63) }
func (s *peerSet) has(peer int) bool { return s[peer>>6]&(1<<(peer&63)) != 0 }

func (s *slot) occupied() bool { return s.pid.load() != 0 }

// surelyAlive spares a system call for each living peer at each refusal. The
// kernel clears the id when it marks the futex's owner as dead.
func (s *slot) surelyAlive() bool {
	const threadID = 1<<30 - 1
	return s.vigil.load()&threadID != 0
}

// rest ends whatever the slot's last peer was doing. The work count moves on.
func (s *slot) rest() {
	s.vigil.store(0)
	s.sweeping.store(0)
	s.expiring.store(0)
	s.work.store(s.work.load()&^1 + 2)
}

// takeSlot gives this peer a name, and recovers the dead.
func (h *Heap) takeSlot() error {
	header := h.shared().header
	// An occupied slot is most likely a living peer's, so those are tried last.
	for _, occupied := range [...]bool{false, true} {
		for i := range header.slots {
			if occupied || !header.slots[i].occupied() {
				ok, err := h.segment.Locks.TryLock(i)
				if ok {
					return h.settleIn(i)
				}
				if err != nil {
					return err
				}
			}
		}
	}
	return fmt.Errorf("%w: all %d peer slots of the segment are taken: finalize a pool that is attached to it, or use a second segment",
		mpool.ErrUnavailable, MaxPeers)
}

// settleIn occupies a slot whose lock this peer has taken.
func (h *Heap) settleIn(i int) error {
	header := h.shared().header
	h.peer, h.held = i, heldBy(i)
	h.sender = senderWord(os.Getpid()) << senderPIDShift
	if h.segment.TransitTTL != 0 || h.segment.Identity.Persist {
		h.sender |= senderKeeps
	}
	h.holds.nextRecord = i * 61 // peers probe apart from each other
	header.slotsUsed.raise(uint64(i + 1))
	if header.slots[i].occupied() {
		var dead peerSet
		dead.add(i)
		h.reclaim(&dead, senderKilled)
		header.recoveries.advance()
	}
	header.slots[i].rest()
	header.slots[i].pid.store(uint64(os.Getpid()))
	if _, err := h.reap(); err != nil {
		return errors.Join(err, h.vacate(i))
	}
	h.endVigil = h.segment.Vigil((*uint32)(unsafe.Pointer(&header.slots[i].vigil)))
	return nil
}

// vacate frees a slot that no word names any more.
func (h *Heap) vacate(i int) error {
	s := &h.shared().header.slots[i]
	s.rest()
	s.pid.store(0)
	return h.segment.Locks.Unlock(i)
}

// beginWork tells the other peers that this one is about to keep free memory
// from them for a moment, so that they do not take the pool for full. Calls
// nest. The caller holds h.mu.
func (h *Heap) beginWork() {
	if h.workDepth++; h.workDepth == 1 && h.segment != nil {
		h.shared().header.slots[h.peer].work.advance()
	}
}

func (h *Heap) endWork() {
	if h.workDepth--; h.workDepth == 0 && h.segment != nil {
		h.shared().header.slots[h.peer].work.advance()
	}
}

// pulse shows that long work is going on. It is no step, as nothing depends on its value.
func (h *Heap) pulse() {
	if h.segment != nil {
		h.shared().header.slots[h.peer].pulse.v.Add(1)
	}
}

// othersWork changes whenever another peer begins or ends work.
func (h *Heap) othersWork() (sum uint64) {
	if h.segment == nil {
		return 0
	}
	slots := h.shared().slots()
	for i := range slots {
		if i != h.peer {
			sum += slots[i].work.load()
		}
	}
	return sum
}

// awaitOthers waits for the work that other peers are doing now.
func (h *Heap) awaitOthers() {
	if h.segment == nil {
		return
	}
	slots := h.shared().slots()
	for i := range slots {
		if work := slots[i].work.load(); i != h.peer && work&1 != 0 && slots[i].occupied() {
			h.await(i, &slots[i], work)
		}
	}
}

func (h *Heap) await(peer int, s *slot, work uint64) {
	progress := func() uint64 { return work + s.pulse.load() }
	seen, since := progress(), time.Now()
	for spins := 0; s.work.load() == work && h.stalled[peer] != seen; spins++ {
		if now := progress(); now != seen {
			seen, since = now, time.Now()
		} else if time.Since(since) > patience {
			if h.stalled == nil {
				h.stalled = map[int]uint64{}
			}
			h.stalled[peer] = seen
		}
		if spins < 100 {
			runtime.Gosched()
		} else {
			time.Sleep(100 * time.Microsecond)
		}
	}
}
