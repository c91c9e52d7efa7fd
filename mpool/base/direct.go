package base

import (
	"errors"
	"sync"
	"unsafe"

	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/internal/pins"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// directPool maps a region for each buffer.
type directPool struct {
	*core
	calls sync.WaitGroup // those that are in the source or the registrar

	mu       sync.Mutex
	closed   bool
	blocks   map[uintptr]*directBlock
	mapped   int           // includes regions that are being mapped or unmapped
	freed    chan struct{} // closed at the next Free; nil if nobody waits
	refusals int64
	waits    int64
}

type directBlock struct {
	raw.Origin
	*mapping
	buffer        raw.Buffer
	mapped, align int
}

func newDirectPool(c *core) *directPool {
	return &directPool{core: c, blocks: map[uintptr]*directBlock{}}
}

func (p *directPool) Alloc(size, align int) (mpool.Buffer, error) {
	b, err := p.alloc(size, align)
	if errors.Is(err, mpool.ErrNoMemory) {
		p.countRefusal()
	}
	return b, err
}

func (p *directPool) countRefusal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusals++
}

func (p *directPool) alloc(size, align int) (mpool.Buffer, error) {
	block := &directBlock{align: align}
	if err := p.reserve(block, size); err != nil || size == 0 {
		return mpool.Buffer{}, p.pins.Guard.Explain(err)
	}
	defer p.calls.Done()
	var err error
	if block.mapping, err = p.mapRegion(block.mapped, align); err == nil {
		err = block.settle(block.mapped, size, p.pins.PinBuffer)
	}
	if err != nil {
		p.unreserve(block)
		return mpool.Buffer{}, err
	}
	b := raw.Buffer{Data: unsafe.Pointer(&block.region.Bytes[0]), Size: size, Origin: &block.Origin}
	block.buffer = b
	p.attach(block)
	return b.Public(), nil
}

// reserve counts a block against the capacity, and as a call in progress.
func (p *directPool) reserve(block *directBlock, size int) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return heap.ErrClosed
	}
	if err := p.limits.Check(size, block.align); err != nil || size == 0 {
		return err
	}
	block.mapped = sys.RoundUp(size, p.pageSize)
	if p.limits.Capacity > 0 && p.mapped+block.mapped > p.limits.Capacity {
		return p.limits.Full(size)
	}
	p.mapped += block.mapped
	p.calls.Add(1)
	return nil
}

// withBlock calls f under p.mu, if buffer is live.
func (p *directPool) withBlock(buffer mpool.Buffer, f func(*directBlock) error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	b := raw.OpenBuffer(buffer)
	if p.closed {
		return heap.ErrClosed
	}
	if !b.Origin.OwnedBy(unsafe.Pointer(p)) {
		return heap.Stranger(b)
	}
	block := p.blocks[buffer.Addr()]
	if block.buffer != b {
		return heap.Stale(b)
	}
	return f(block)
}

func (p *directPool) Free(b mpool.Buffer) error {
	if b == (mpool.Buffer{}) {
		_, err := p.alloc(0, 0)
		return err
	}
	block, err := p.detach(b)
	if err != nil {
		return err
	}
	defer p.calls.Done()
	return p.discard(block)
}

// detach makes b stale, and counts a call in progress.
func (p *directPool) detach(b mpool.Buffer) (block *directBlock, err error) {
	err = p.withBlock(b, func(live *directBlock) error {
		block = live
		delete(p.blocks, b.Addr())
		block.Disown()
		block.Keys.Store(nil)
		p.calls.Add(1)
		return nil
	})
	return block, err
}

// attach makes a block's buffer live.
func (p *directPool) attach(block *directBlock) {
	p.mu.Lock()
	defer p.mu.Unlock()
	block.Own(unsafe.Pointer(p))
	block.Keys.Store(block.keys())
	p.blocks[raw.Addr(block.region.Bytes)] = block
}

// discard unmaps a detached block, once no registration reaches it. Until then, and
// if that fails, it goes on counting against the capacity.
func (p *directPool) discard(block *directBlock) error {
	if err := block.unpin(); err != nil {
		return err
	}
	return p.pins.Guard.Release(raw.Addr(block.data), func() error {
		err := block.Unmap()
		if err == nil {
			p.unreserve(block)
		}
		return err
	})
}

func (p *directPool) unreserve(block *directBlock) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mapped -= block.mapped
	if block.buffer.Size > 0 {
		p.wake()
	}
}

func (p *directPool) wake() {
	if p.freed != nil {
		close(p.freed)
		p.freed = nil
	}
}

func (p *directPool) Realloc(b mpool.Buffer, size int) (mpool.Buffer, error) {
	if b == (mpool.Buffer{}) {
		return p.Alloc(size, 0)
	}
	var align int
	var fits bool
	err := p.withBlock(b, func(block *directBlock) error {
		// A pin covers exactly its buffer, so a pinned buffer always moves.
		align, fits = block.align, block.pin == nil && size > 0 && size <= block.mapped && sys.RoundUp(size, p.pageSize) > block.mapped/2
		return nil
	})
	if err != nil {
		return mpool.Buffer{}, err
	}
	if fits && p.pins.Guard.Evict(b.Addr()) == pins.Unreached {
		return p.relabel(b, size)
	}
	resized, err := p.alloc(size, align)
	if errors.Is(err, mpool.ErrNoMemory) {
		if fits && size <= len(b.Bytes()) {
			return p.relabel(b, size)
		}
		p.countRefusal()
	}
	if err != nil {
		return mpool.Buffer{}, err
	}
	block, err := p.detach(b)
	if err != nil {
		_ = p.Free(resized) // fails only once the pool is closed, which err then says too
		return mpool.Buffer{}, err
	}
	defer p.calls.Done()
	copy(resized.Bytes(), b.Bytes())
	if err := block.unpin(); err != nil {
		p.attach(block) // an error must leave b as it was
		return mpool.Buffer{}, errors.Join(err, p.Free(resized))
	}
	// It is too late to fail. Pages that the source cannot take back stay in the statistics.
	_ = p.discard(block)
	return resized, nil
}

// relabel gives b another size within its block.
func (p *directPool) relabel(b mpool.Buffer, size int) (resized mpool.Buffer, err error) {
	err = p.withBlock(b, func(block *directBlock) error {
		block.buffer.Size = size
		block.buffer.Word++
		resized = block.buffer.Public()
		return nil
	})
	return resized, err
}

func (p *directPool) Finalize() error {
	return p.close(func() error {
		p.mu.Lock()
		p.closed = true
		p.wake()
		p.mu.Unlock()
		p.calls.Wait()
		errs := []error{heap.Leak(len(p.blocks), p.liveBytes())}
		for _, block := range p.blocks {
			block.Keys.Store(nil)
			errs = append(errs, block.Abandon([][]byte{block.buffer.Public().Bytes()}))
		}
		return errors.Join(errs...)
	})
}
