package direct

import "github.com/mcapool/mcapool/mpool"

// Blocks implements debug.Blocks.
type Blocks struct{ *Pool }

// Reissue also unpins, since the keys of a direct buffer end with it.
func (p Blocks) Reissue(b mpool.Buffer) (mpool.Buffer, error) {
	block, err := p.detach(b)
	if err != nil {
		return mpool.Buffer{}, err
	}
	defer p.calls.RUnlock()
	defer p.attach(block)
	if err := block.mapping.Unpin(); err != nil {
		return mpool.Buffer{}, err
	}
	p.Pins.Guard.Evict(b.Addr())
	block.buffer.Word++
	return block.buffer.Public(), nil
}

// LargestFreeRun is that of Stats, once the blocks at those addresses are freed.
func (p Blocks) LargestFreeRun(capacity int64, quarantined map[uintptr]bool) (int64, error) {
	if err := p.lock(); err != nil {
		return 0, err
	}
	defer p.mu.Unlock()
	taken := p.mapped
	for addr, block := range p.blocks {
		if quarantined[addr] {
			taken -= block.mapped
		}
	}
	return max(capacity-int64(taken), 0), nil
}

// Shorten lowers the recorded size of a buffer that nobody else has seen.
func (p Blocks) Shorten(b mpool.Buffer, size int) (short mpool.Buffer, err error) {
	err = p.withBlock(b, func(block *mappedBlock) error {
		p.live += size - block.buffer.Size
		block.buffer.Size = size
		short = block.buffer.Public()
		return nil
	})
	return short, err
}

// Shape returns the length of a held buffer's block, and the alignment that was asked for.
func (p Blocks) Shape(b mpool.Buffer) (room, align int) {
	_ = p.withBlock(b, func(block *mappedBlock) error { // a buffer that is not held has no room
		room, align = block.mapped, block.align
		return nil
	})
	return room, align
}
