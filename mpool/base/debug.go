package base

import (
	"errors"

	"github.com/mcapool/mcapool/internal/debug"
	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/mpool"
)

// newDebugPool is newPool in debug mode.
func (c *core) newDebugPool() (mpool.Mpool, error) {
	// The profile comes first, since finalizing a pool would close the registrar.
	profile, err := debug.OpenProfile(c.options.DebugProfile)
	if err != nil {
		return nil, err
	}
	p, err := c.newPool()
	if err != nil {
		return nil, errors.Join(err, profile.Close())
	}
	options := debug.Options{Profile: profile, Quarantine: debug.MaxQuarantine}
	if c.limits.Capacity > 0 {
		options.Quarantine = min(options.Quarantine, c.limits.Capacity/4)
	}
	switch p := p.(type) {
	case *heap.Heap:
		options.Blocks = heap.Blocks{Heap: p}
		if _, shared := c.source.(heap.Sharer); shared {
			options.Shelf = heap.Blocks{Heap: p}
		}
	case *directPool:
		options.Blocks = directBlocks{p}
		// Other processes may be waiting for the huge pages or the file space.
		if _, plentiful := c.source.(anonymous); !plentiful {
			options.Quarantine = 0
		}
	}
	return debug.Wrap(p, options), nil
}

// directBlocks implements debug.Blocks.
type directBlocks struct{ *directPool }

// Seize also unpins, since the keys of a direct buffer end with it.
func (p directBlocks) Seize(b mpool.Buffer) (mpool.Buffer, error) {
	block, err := p.detach(b)
	if err != nil {
		return mpool.Buffer{}, err
	}
	defer p.calls.Done()
	defer p.attach(block)
	if err := block.unpin(); err != nil {
		return mpool.Buffer{}, err
	}
	p.pins.Guard.Evict(b.Addr())
	block.buffer.Word++
	return block.buffer.Public(), nil
}

func (p directBlocks) Shorten(b mpool.Buffer, size int) (short mpool.Buffer, err error) {
	err = p.withBlock(b, func(block *directBlock) error {
		block.buffer.Size = size
		short = block.buffer.Public()
		return nil
	})
	return short, err
}

func (p directBlocks) Shape(b mpool.Buffer) (room, align int) {
	_ = p.withBlock(b, func(block *directBlock) error { // a buffer that is not held has no room
		room, align = block.mapped, block.align
		return nil
	})
	return room, align
}
