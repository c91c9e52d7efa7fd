package direct

import (
	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// TryAlloc implements core.Allocator. Every buffer needs the source.
func (*Pool) TryAlloc(int, int) (raw.Buffer, bool) { return raw.Buffer{}, false }

// SearchMapped implements core.Allocator. No region has room for a second buffer.
func (*Pool) SearchMapped(int, int) (raw.Buffer, bool) { return raw.Buffer{}, false }

// Arm implements core.Allocator. Every Free wakes the waiters.
func (*Pool) Arm() {}

// Lookup implements mpool.LookupPool.
func (p *Pool) Lookup(mem []byte) (mpool.Buffer, error) {
	if err := p.lock(); err != nil {
		return mpool.Buffer{}, err
	}
	defer p.mu.Unlock()
	switch block := p.blocks[raw.Addr(mem)]; {
	case cap(mem) == 0:
		return mpool.Buffer{}, nil
	case block == nil:
		return mpool.Buffer{}, core.NotABuffer(mem)
	default:
		return block.buffer.Public(), nil
	}
}

// Position implements core.Allocator.
func (p *Pool) Position(b raw.Buffer) (m *core.Mapping, offset int, err error) {
	err = p.withBlock(b.Public(), func(block *mappedBlock) error {
		m = block.mapping
		return nil
	})
	return m, 0, err
}

// ReleaseIdle implements core.Allocator. There is nothing to release, since Free keeps nothing.
func (p *Pool) ReleaseIdle(bool) (bool, error) {
	_, err := p.Find(0, 0)
	return false, err
}

// AddStats implements core.Allocator.
func (p *Pool) AddStats(stats *mpool.Stats) error {
	if err := p.lock(); err != nil {
		return err
	}
	defer p.mu.Unlock()
	stats.LiveBuffers, stats.LiveBytes, stats.CommittedBytes = int64(len(p.blocks)), int64(p.live), int64(p.mapped)
	stats.LargestFreeRunBytes = max(stats.CapacityBytes-stats.CommittedBytes, 0)
	return nil
}
