package peer

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"
	"unsafe"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// stallLimit is how long a request that would be refused waits, once, for a peer
// that holds free memory and shows no progress. After that the peer counts as
// stopped, and its claims as its memory.
const stallLimit = 25 * time.Millisecond

// peerSet is a set of slots in this process's own memory.
type peerSet [format.MaxPeers / 64]uint64

func (s *peerSet) add(peer int)      { s[peer>>6] |= 1 << (peer & 63) }
func (s *peerSet) has(peer int) bool { return s[peer>>6]&(1<<(peer&63)) != 0 }

// takeSlot gives this peer a name, and recovers the dead.
func (p *Peer) takeSlot() error {
	header := p.meta.Header
	// An occupied slot is most likely a living peer's, so those are tried last.
	for _, occupied := range [...]bool{false, true} {
		for i := range header.Slots {
			if occupied || !header.Slots[i].Occupied() {
				ok, err := p.TryLock(i)
				if ok {
					return p.occupySlot(i)
				}
				if err != nil {
					return err
				}
			}
		}
	}
	return fmt.Errorf("%w: all %d peer slots of the segment are taken: finalize a pool that is attached to it, or use a second segment",
		mpool.ErrUnavailable, format.MaxPeers)
}

// occupySlot occupies a slot whose lock this peer has taken.
func (p *Peer) occupySlot(i int) error {
	header := p.meta.Header
	p.Slot, p.line.slot, p.held = i, i, format.HeldBy(i)
	p.sender = format.NewSender(os.Getpid(), p.settings.TTL != 0 || p.settings.Persist)
	p.holds.nextRecord = i * 61 // peers probe apart from each other
	header.SlotsUsed.Raise(uint64(i + 1))
	if header.Slots[i].Occupied() {
		if err := p.reclaim(i, format.SenderKilled); err != nil {
			return errors.Join(err, p.Unlock(i))
		}
		header.Recoveries.Advance()
	}
	header.Slots[i].Reset()
	header.Info[i].SetLabel(p.settings.Label)
	header.Slots[i].UID.Write(uint64(p.settings.UID))
	header.Slots[i].PID.Store(uint64(os.Getpid()))
	if _, err := p.Recover(); err != nil {
		return errors.Join(err, p.vacate(i))
	}
	p.stopRobust = sys.RobustFutex((*uint32)(unsafe.Pointer(&header.Slots[i].Robust)))
	return nil
}

// vacate frees a slot that no word names any more.
func (p *Peer) vacate(i int) error {
	s := &p.meta.Header.Slots[i]
	s.Reset()
	s.PID.Store(0)
	return p.Unlock(i)
}

// BeginWork tells the other peers that this one is about to keep free memory
// from them for a moment, so that they do not take the pool for full. Calls
// nest.
func (p *Peer) BeginWork() {
	if p.workDepth++; p.workDepth == 1 {
		p.meta.Header.Slots[p.Slot].Work.Advance()
	}
}

// EndWork ends what BeginWork began.
func (p *Peer) EndWork() {
	if p.workDepth--; p.workDepth == 0 {
		p.meta.Header.Slots[p.Slot].Work.Advance()
	}
}

// Heartbeat shows that long work is going on.
func (p *Peer) Heartbeat() {
	p.meta.Header.Slots[p.Slot].Heartbeat.Count()
}

// OthersWork changes whenever another peer begins or ends work.
func (p *Peer) OthersWork() (sum uint64) {
	slots := p.meta.Slots()
	for i := range slots {
		if i != p.Slot {
			sum += slots[i].Work.Load()
		}
	}
	return sum
}

// AwaitOthers waits for the work that other peers are doing now.
func (p *Peer) AwaitOthers() {
	slots := p.meta.Slots()
	for i := range slots {
		if work := slots[i].Work.Load(); i != p.Slot && work&1 != 0 && slots[i].Occupied() {
			p.await(i, &slots[i], work)
		}
	}
}

func (p *Peer) await(peer int, s *format.Slot, work uint64) {
	progress := func() uint64 { return work + s.Heartbeat.Load() }
	seen, since := progress(), proc.Now()
	for spins := 0; s.Work.Load() == work && p.stalled[peer] != seen; spins++ {
		if now := progress(); now != seen {
			seen, since = now, proc.Now()
		} else if proc.Now().Sub(since) > stallLimit {
			if p.stalled == nil {
				p.stalled = map[int]uint64{}
			}
			p.stalled[peer] = seen
		}
		if spins < 100 {
			runtime.Gosched()
		} else {
			proc.Sleep(100 * time.Microsecond)
		}
	}
}
