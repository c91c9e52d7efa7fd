package peer

import "github.com/mcapool/mcapool/internal/raw"

// A peer stays among the holders of a shared block for as long as a pin of its process
// reaches the block, even with no hold left. The block is then said to be kept.

// Mark notes that a pin reaches the shared block at offset, if this peer holds it.
func (p *Peer) Mark(offset int) bool {
	if b, ok := p.loanAt(offset); ok {
		_ = p.lender().Promote(b) // or else the block is not found below
	}
	p.holds.mu.Lock()
	defer p.holds.mu.Unlock()
	block := p.holds.blocks[offset]
	if len(block.words) == 0 {
		return false
	}
	block.marked = true
	p.holds.blocks[offset] = block
	return true
}

// Keep ends this peer's holds on the shared block at offset, if it has any, and keeps it
// until its pins end.
func (p *Peer) Keep(offset int) bool {
	p.holds.mu.Lock()
	block, shared := p.holds.blocks[offset]
	var serial uint64
	if shared {
		serial = p.holds.keep(offset, block)
	}
	p.holds.mu.Unlock()
	if shared {
		p.leaveWhenUnpinned(offset, serial)
	}
	return shared
}

func (p *Peer) leaveWhenUnpinned(offset int, serial uint64) {
	_ = p.pool.Pins.Guard.Release(raw.Addr(p.region.Data)+uintptr(offset), func() error { // which cannot fail
		p.holds.mu.Lock()
		defer p.holds.mu.Unlock()
		// The block may have been imported again meanwhile.
		if block := p.holds.blocks[offset]; !p.holds.ended && block.kept == serial && len(block.words) == 0 {
			delete(p.holds.blocks, offset)
			p.removeHolder(&p.meta.Record[block.record])
		}
		return nil
	})
}
