package peer

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/mq"
	"github.com/mcapool/mcapool/internal/raw"
)

// A receiver's hold begins as a loan: the message keeps the block, and the hold is known only
// to the receiver. If it must outlast the message, or be shared or pinned, it is promoted to
// an ordinary hold on a shared block. Its Buffer stays the same.

// A Lender is the senders and receivers of one peer. Its locks come before holds.mu.
type Lender interface {
	// Has reports whether b is a loan.
	Has(b raw.Buffer) bool
	// End notes that b's hold is ending, and reports whether it was a loan.
	End(b raw.Buffer) bool
	// Promote promotes b if it is a loan.
	Promote(b raw.Buffer) error
	// LoanAt returns a loan of the block at offset.
	LoanAt(offset int) (raw.Buffer, bool)
	// Shutdown returns the loans that remain, once nothing uses the queues.
	Shutdown() [][]byte
}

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

// Lender returns the peer's lender, which create makes at the first call.
func (p *Peer) Lender(create func() Lender) (Lender, error) {
	if err := p.pool.LockIfOpen(&p.queues.mu); err != nil {
		return nil, err
	}
	defer p.queues.mu.Unlock()
	if p.lender() == nil {
		p.queues.lender.Store(new(create()))
	}
	return p.lender(), nil
}

func (p *Peer) lender() Lender {
	if lender := p.queues.lender.Load(); lender != nil {
		return *lender
	}
	return nil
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

// lenderOf returns nil unless b is a loan, or once was.
func (p *Peer) lenderOf(b raw.Buffer) Lender {
	if lender, _ := format.BlockWord(b.Word).Lender(); lender == 0 || b.Origin != p.region.Origin {
		return nil
	}
	return p.lender()
}

func (p *Peer) isLoan(b raw.Buffer) bool {
	lender := p.lenderOf(b)
	return lender != nil && lender.Has(b)
}

func (p *Peer) loanAt(offset int) (raw.Buffer, bool) {
	if lender := p.lender(); lender != nil {
		return lender.LoanAt(offset)
	}
	return raw.Buffer{}, false
}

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

// Promote makes b, a loan from the leased message m, an ordinary hold.
func (p *Peer) Promote(m *format.Message, b raw.Buffer) error {
	if err := p.lockHolds(); err != nil {
		return err
	}
	defer p.holds.mu.Unlock()
	block, rec := p.meta.BlockOf(&m.Hold)
	if block == 0 {
		return format.Damaged("a message names a block at offset %d that it does not hold", m.Offset())
	}
	offset, shared := m.Offset(), block.As(format.BlockShared)
	if rec == nil {
		index, err := p.newRecord()
		if err != nil {
			return err
		}
		rec = &p.meta.Record[index]
		rec.Offset.Put(uint64(offset))
		rec.Size.Put(uint64(b.Size))
		rec.Word.Put(uint64(shared))
		rec.Messages.Reset(1)
		m.Block.Put(uint64(index)<<format.OffsetBits | uint64(offset))
		p.meta.Entry(block.Class(), offset).Word.Put(uint64(shared))
		p.finishPromotion(rec)
	}
	if _, err := p.addHoldAs(offset, m.Record(), shared, format.BlockWord(b.Word)); err != nil {
		return format.Damaged("the record of a message's block at offset %d is not open", offset)
	}
	return nil
}

// finishPromotion opens an owned record that counts a message, if its block has become shared.
// Otherwise it leaves the record without messages, and reports false.
func (p *Peer) finishPromotion(rec *format.Record) bool {
	offset, w := rec.Offset.Load(), format.BlockWord(rec.Word.Load())
	if rec.Messages.Load().Idle() {
		return false
	}
	if offset >= uint64(p.meta.Size()) || p.meta.Entry(w.Class(), int(offset)).Load() != w {
		rec.Messages.Reset(0)
		return false
	}
	rec.Control.Store(uint64(rec.Load().Then(format.RecordOpen, 0)))
	return true
}

// AnySuspect reports whether some peer may have died. It makes no system call.
func (p *Peer) AnySuspect() bool {
	slots := p.meta.Slots()
	for i := range slots {
		if i != p.Slot && slots[i].Occupied() && !slots[i].SurelyAlive() {
			return true
		}
	}
	return false
}
