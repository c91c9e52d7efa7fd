// Package direct is the allocator that maps a region for each buffer.
package direct

import (
	"errors"
	"sync"
	"unsafe"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// Pool is an mpool.Mpool and its core.Allocator.
type Pool struct {
	*core.Pool
	// calls is read-locked, under mu, by those that are in the source or the registrar. A
	// WaitGroup could not be used both inside and outside a bubble of testing/synctest.
	calls sync.RWMutex

	mu     sync.Mutex
	blocks map[uintptr]*mappedBlock
	live   int // the sizes of their buffers
	mapped int // includes regions that are being mapped or unmapped
}

type mappedBlock struct {
	raw.Origin
	mapping       *core.Mapping
	buffer        raw.Buffer
	mapped, align int
}

// New is for core.New.
func New(pool *core.Pool) (*Pool, error) {
	return &Pool{Pool: pool, blocks: map[uintptr]*mappedBlock{}}, nil
}

// Search implements core.Allocator.
func (p *Pool) Search(size, align int) (raw.Buffer, error) {
	block := &mappedBlock{align: align, mapped: sys.RoundUp(size, p.PageSize)}
	block.Clear = p.OpaqueClear()
	total, err := p.reserve(block, size)
	if err != nil {
		return raw.Buffer{}, err
	}
	defer p.calls.RUnlock()
	err = sys.WithAddressSpace(block.mapped, total, func() (err error) {
		block.mapping, err = p.MapBuffer(size, align)
		return err
	})
	if err != nil {
		p.unreserve(block, block.mapped)
		return raw.Buffer{}, err
	}
	b := raw.Buffer{Data: unsafe.Pointer(&block.mapping.Data[0]), Size: size, Origin: &block.Origin}
	block.buffer = b
	p.attach(block)
	return b, nil
}

// AllocZeroed implements mpool.AllocZeroedPool. Each buffer has a new region.
func (p *Pool) AllocZeroed(size, align int) (mpool.Buffer, error) {
	b, err := p.Alloc(size, align)
	if !p.ZeroPages {
		if err := p.ClearNew(b, b.Bytes()); err != nil {
			return mpool.Buffer{}, err
		}
	}
	return b, err
}

// lock takes p.mu unless the pool is closed.
func (p *Pool) lock() error { return p.LockIfOpen(&p.mu) }

// reserve counts a block against the capacity, and as a call in progress. It returns the new total.
func (p *Pool) reserve(block *mappedBlock, size int) (int, error) {
	if err := p.lock(); err != nil {
		return 0, err
	}
	defer p.mu.Unlock()
	if p.Limits.Capacity > 0 && p.mapped+block.mapped > p.Limits.Capacity {
		return 0, p.Limits.Full(size)
	}
	p.mapped += block.mapped
	p.calls.RLock()
	return p.mapped, nil
}

// withBlock calls f under p.mu, if buffer is live.
func (p *Pool) withBlock(buffer mpool.Buffer, f func(*mappedBlock) error) error {
	if err := p.lock(); err != nil {
		return err
	}
	defer p.mu.Unlock()
	b := raw.OpenBuffer(buffer)
	if !b.Origin.OwnedBy(unsafe.Pointer(p)) {
		return core.NotOwned(b)
	}
	block := p.blocks[buffer.Addr()]
	if block.buffer != b {
		return core.Stale(b)
	}
	return f(block)
}

// Free implements mpool.Mpool.
func (p *Pool) Free(b mpool.Buffer) error {
	if b == (mpool.Buffer{}) {
		_, err := p.Find(0, 0)
		return err
	}
	block, err := p.detach(b)
	if err != nil {
		return err
	}
	defer p.calls.RUnlock()
	return p.discard(block)
}

// detach makes b stale, and counts a call in progress.
func (p *Pool) detach(b mpool.Buffer) (block *mappedBlock, err error) {
	err = p.withBlock(b, func(live *mappedBlock) error {
		block = live
		delete(p.blocks, b.Addr())
		p.live -= block.buffer.Size
		block.Disown()
		block.Keys.Store(nil)
		p.calls.RLock()
		return nil
	})
	return block, err
}

// attach makes a block's buffer live.
func (p *Pool) attach(block *mappedBlock) {
	p.mu.Lock()
	defer p.mu.Unlock()
	block.Own(unsafe.Pointer(p))
	block.Keys.Store(block.mapping.Keys())
	p.blocks[raw.Addr(block.mapping.Data)] = block
	p.live += block.buffer.Size
}

// discard unmaps a detached block, once no registration reaches it. Until then, and
// if that fails, it goes on counting against the capacity.
func (p *Pool) discard(block *mappedBlock) error {
	if err := block.mapping.Unpin(); err != nil {
		return err
	}
	return p.Pins.Guard.Release(raw.Addr(block.mapping.Data), func() error {
		err := block.mapping.Unmap()
		if err == nil {
			p.unreserve(block, block.mapped)
		}
		return err
	})
}

// unreserve stops counting size bytes of a block.
func (p *Pool) unreserve(block *mappedBlock, size int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mapped -= size
	block.mapped -= size
	if block.buffer.Size > 0 {
		p.Waker.Wake()
	}
}

// Shutdown implements core.Allocator.
func (p *Pool) Shutdown() (err error) {
	p.mu.Lock()   // whoever saw the pool open has counted its call after this
	p.mu.Unlock() //nolint:staticcheck // see above
	p.calls.Lock()
	defer p.calls.Unlock()
	var leaked [][]byte
	for _, block := range p.blocks {
		block.Keys.Store(nil)
		mem := block.buffer.Public().Bytes()
		leaked, err = append(leaked, mem), errors.Join(err, block.mapping.Abandon([][]byte{mem}))
	}
	return errors.Join(core.Leak(leaked), err)
}
