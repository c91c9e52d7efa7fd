package core

import (
	"errors"
	"fmt"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// Opaque memory is memory that the CPU cannot touch. The allocators keep their metadata apart
// from the data, so only copying, clearing and debug mode need a buffer's bytes, and they come
// here. Nor is the kernel given advice about such memory, which only its source understands.

// Opaque implements mpool.CopyPool.
func (p *Pool) Opaque() bool { return p.SourceCopy != nil }

// Copy implements mpool.CopyPool.
func (p *Pool) Copy(dst, src []byte) error {
	if p.Closed.Load() {
		return ErrClosed
	}
	return p.CopyBytes(dst, src)
}

// CopyBytes is Copy for a call that has begun. It can fail only if the pool is opaque.
func (p *Pool) CopyBytes(dst, src []byte) error {
	if p.Opaque() {
		return p.copyOpaque(dst, src)
	}
	copy(dst, src)
	return nil
}

func (p *Pool) copyOpaque(dst, src []byte) error {
	n := min(len(dst), len(src))
	if n == 0 {
		return nil
	}
	if raw.Overlaps(dst[:n], raw.Addr(src), n) {
		return fmt.Errorf("%w: the %s at %#x and at %#x overlap, and the CPU cannot touch this pool's memory: copy through another buffer",
			mpool.ErrInvalid, quantity.Bytes(n), raw.Addr(src), raw.Addr(dst))
	}
	p.copies.RLock()
	defer p.copies.RUnlock()
	if p.Closed.Load() {
		return ErrClosed
	}
	if err := p.SourceCopy(dst[:n:n], src[:n:n]); err != nil {
		return fmt.Errorf("mpool: the source %T could not copy %s from %#x to %#x: %w", p.Source, quantity.Bytes(n), raw.Addr(src), raw.Addr(dst), err)
	}
	return nil
}

// awaitCopies follows the setting of Closed, so that no copy outlasts its region or its source.
func (p *Pool) awaitCopies() {
	p.copies.Lock()
	defer p.copies.Unlock()
}

// Fill repeats pattern throughout mem. It doubles what it has written, so that little crosses to a device.
func (p *Pool) Fill(mem, pattern []byte) error {
	err := p.CopyBytes(mem, pattern)
	for n := len(pattern); n < len(mem) && err == nil; n *= 2 {
		err = p.CopyBytes(mem[n:], mem[:n])
	}
	return err
}

var zeros [64 << 10]byte

func (p *Pool) clearOpaque(mem []byte) error { return p.Fill(mem, zeros[:]) }

// OpaqueClear returns the value for raw.Origin.Clear.
func (p *Pool) OpaqueClear() func([]byte) error {
	if p.Opaque() {
		return p.clearOpaque
	}
	return nil
}

// ClearNew clears a part of a new buffer. If that fails, it frees the buffer.
func (p *Pool) ClearNew(b mpool.Buffer, part []byte) error {
	if !p.Opaque() {
		clear(part)
	} else if err := p.clearOpaque(part); err != nil {
		return errors.Join(err, p.allocator.Free(b))
	}
	return nil
}
