package base

import (
	"context"
	"errors"
	"time"

	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

func (p *directPool) AllocContext(ctx context.Context, size, align int) (mpool.Buffer, error) {
	if err := heap.CheckContext(ctx); err != nil {
		return mpool.Buffer{}, err
	}
	for first := true; ; first = false {
		freed := p.nextFree()
		b, err := p.alloc(size, align)
		if !errors.Is(err, mpool.ErrNoMemory) {
			return b, err
		}
		if first {
			p.countWait()
		}
		select {
		case <-freed:
		case <-time.After(heap.PollInterval):
		case <-ctx.Done():
			p.countRefusal()
			return mpool.Buffer{}, heap.GaveUp(ctx, err)
		}
	}
}

func (p *directPool) countWait() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waits++
}

func (p *directPool) nextFree() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.freed == nil {
		p.freed = make(chan struct{})
	}
	return p.freed
}

func (p *directPool) Lookup(mem []byte) (mpool.Buffer, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch block := p.blocks[raw.Addr(mem)]; {
	case p.closed:
		return mpool.Buffer{}, heap.ErrClosed
	case cap(mem) == 0:
		return mpool.Buffer{}, nil
	case block == nil:
		return mpool.Buffer{}, heap.NotABuffer(mem)
	default:
		return block.buffer.Public(), nil
	}
}

func (p *directPool) Locate(b mpool.Buffer) (location mpool.Location, err error) {
	err = p.withBlock(b, func(block *directBlock) error {
		path, err := block.Path()
		if err == nil {
			location = mpool.Location{Path: path, Offset: block.region.Offset, Size: block.buffer.Size}
		}
		return err
	})
	return location, err
}

func (p *directPool) Register(mem []byte, access mpool.Access) (mpool.Registration, error) {
	return p.pins.Register(mem, access)
}

func (p *directPool) Deregister(r mpool.Registration) error { return p.pins.Deregister(r) }
func (p *directPool) Cache(mem []byte) error                { return p.pins.Cache(mem) }
func (p *directPool) Uncache(mem []byte) error              { return p.pins.Uncache(mem) }

// Trim has no pages to return, since Free keeps none.
func (p *directPool) Trim() error {
	_, err := p.alloc(0, 0)
	return errors.Join(err, p.pins.Trim())
}

func (p *directPool) Stats() (mpool.Stats, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return mpool.Stats{}, heap.ErrClosed
	}
	stats := mpool.Stats{
		LiveBuffers:    int64(len(p.blocks)),
		LiveBytes:      int64(p.liveBytes()),
		CommittedBytes: int64(p.mapped),
		CapacityBytes:  int64(p.limits.Capacity),
		Peers:          1,
		Refusals:       p.refusals,
		Waits:          p.waits,
	}
	p.pins.AddStats(&stats)
	return stats, nil
}

func (p *directPool) liveBytes() (sum int) {
	for _, block := range p.blocks {
		sum += block.buffer.Size
	}
	return sum
}
