package peer

import (
	"github.com/mcapool/mcapool/internal/format"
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
