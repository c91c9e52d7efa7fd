package direct

import (
	"errors"

	"github.com/mcapool/mcapool/internal/pins"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// Realloc implements mpool.Mpool. A buffer that shrinks gives its room back: by losing
// its last pages if the source allows that, or else by moving once it needs only half.
func (p *Pool) Realloc(b mpool.Buffer, size int) (mpool.Buffer, error) {
	if b == (mpool.Buffer{}) {
		return p.Alloc(size, 0)
	}
	var align int
	var fits, lost bool
	err := p.withBlock(b, func(block *mappedBlock) error {
		m := block.mapping
		align, lost = block.align, m.Lost()
		// A pin covers exactly its buffer, so a pinned buffer moves if there is room.
		fits = m.Keys() == nil && size > 0 && size <= block.mapped && (m.CanCut() || sys.RoundUp(size, p.PageSize) > block.mapped/2)
		return nil
	})
	if err != nil {
		return mpool.Buffer{}, err
	}
	if fits && p.Pins.Guard.Evict(b.Addr()) == pins.Unreached {
		return p.resizeInPlace(b, size)
	}
	resized, err := p.Find(size, align)
	if errors.Is(err, mpool.ErrNoMemory) && size <= len(b.Bytes()) && !lost {
		return p.relabel(b, size)
	}
	if err != nil {
		return mpool.Buffer{}, p.CountRefusal(err)
	}
	return p.move(b, resized)
}

// resizeInPlace is relabel that also unmaps the pages that b no longer needs, if it can.
// No pin reaches b.
func (p *Pool) resizeInPlace(b mpool.Buffer, size int) (mpool.Buffer, error) {
	block, err := p.detach(b)
	if err != nil {
		return mpool.Buffer{}, err
	}
	defer p.calls.RUnlock()
	defer p.attach(block)
	// Pages that cannot be unmapped now go with the rest, at Free.
	if keep := sys.RoundUp(size, p.PageSize); keep < block.mapped && block.mapping.CanCut() && block.mapping.Cut(keep) == nil {
		p.unreserve(block, block.mapped-keep)
	}
	return block.relabel(size), nil
}

// relabel gives b another size within its block.
func (p *Pool) relabel(b mpool.Buffer, size int) (resized mpool.Buffer, err error) {
	err = p.withBlock(b, func(block *mappedBlock) error {
		p.live += size - block.buffer.Size
		resized = block.relabel(size)
		return nil
	})
	return resized, err
}

func (block *mappedBlock) relabel(size int) mpool.Buffer {
	block.buffer.Size = size
	block.buffer.Word++
	return block.buffer.Public()
}

// move copies a buffer to a new one and frees it. After an error it frees the new one.
func (p *Pool) move(from, to mpool.Buffer) (mpool.Buffer, error) {
	block, err := p.detach(from)
	if err != nil {
		_ = p.Free(to) // fails only once the pool is closed, which err then says too
		return mpool.Buffer{}, err
	}
	defer p.calls.RUnlock()
	if err = p.CopyBytes(to.Bytes(), from.Bytes()); err == nil {
		err = block.mapping.Unpin()
	}
	if err != nil {
		p.attach(block) // an error must leave the buffer as it was
		return mpool.Buffer{}, errors.Join(err, p.Free(to))
	}
	// It is too late to fail. Pages that the source cannot take back stay in the statistics.
	_ = p.discard(block)
	return to, nil
}
