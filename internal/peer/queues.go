package peer

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/mq"
	"github.com/mcapool/mcapool/internal/raw"
)

type queues struct {
	mu     sync.Mutex // is held to set the others
	area   atomic.Pointer[mq.Area]
	lender atomic.Pointer[Lender]
}

// Queues returns the queues' area. Unless it is to create that, it returns nil if there is none.
// The caller keeps the metadata mapped.
func (p *Peer) Queues(create bool) (*mq.Area, error) {
	if area := p.queues.area.Load(); area != nil || !create && p.meta.Header.Queues.Load() == 0 {
		return area, nil
	}
	p.queues.mu.Lock()
	defer p.queues.mu.Unlock()
	if p.queues.area.Load() == nil {
		mapped, err := p.MapQueues()
		if err != nil {
			return nil, err
		}
		p.meta.Header.Queues.Store(1)
		p.queues.area.Store(&mq.Area{QueueArea: mapped, Heap: mq.Heap{
			Meta: p.meta, Slot: p.Slot, Commit: p.CommitQueues, WakeWaiters: p.wakeWaiters,
			FreeIfUnheld: p.freeIfUnheld,
		}})
	}
	return p.queues.area.Load(), nil
}

// QueueUsage describes the queues. The caller keeps the metadata mapped, and has recovered the dead.
func (p *Peer) QueueUsage() ([]format.QueueUsage, error) {
	area, err := p.Queues(false)
	if area == nil {
		return nil, err
	}
	return area.Usage(func(int) bool { return true }), nil
}

// StopQueues is the first step of leaving. It returns the loans that remain.
func (p *Peer) StopQueues() [][]byte {
	p.queues.mu.Lock()
	lender := p.lender()
	p.queues.mu.Unlock()
	if lender == nil {
		return nil
	}
	return lender.Shutdown()
}

// Backlog is the limit on the bytes that wait in queues.
func (p *Peer) Backlog() int { return cmp.Or(p.settings.Backlog, p.pool.LimitsNow().Capacity/2) }

// Seize takes a block that b alone holds, and no pin reaches, out of every other call's reach.
// It returns the word that the block is to have as a message's.
func (p *Peer) Seize(b raw.Buffer) (stamp format.BlockWord, ok bool) {
	w := format.BlockWord(b.Word)
	return p.handleWord(w.Next(), format.BlockQueued), p.meta.Entry(w.Class(), p.Offset(b)).CAS(w, w.Next())
}

// Claim makes the queued block of a leased message this peer's alone.
func (p *Peer) Claim(m *format.Message, block format.BlockWord) raw.Buffer {
	p.meta.Entry(block.Class(), m.Offset()).Word.Store(uint64(block.As(p.held)))
	m.Stamp.Put(0)
	return p.Buffer(m.Offset(), m.Size(), block.As(p.held))
}
