package debug

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/mpool"
)

// Alloc implements mpool.Mpool.
func (p *Pool) Alloc(size, align int) (mpool.Buffer, error) {
	at := here("allocated")
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.alloc(size, align, at)
}

// AllocZeroed implements mpool.AllocZeroedPool.
func (p *Pool) AllocZeroed(size, align int) (mpool.Buffer, error) {
	at := here("allocated")
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.options.Shared == nil {
		return p.allocPadded(size, size+guardSize, at, func(n int) (mpool.Buffer, error) { return mpool.AllocZeroed(p.inner, n, align) })
	}
	// The block may be a watched one, whose poison must be checked before it is cleared.
	b, err := p.alloc(size, align, at)
	clear(b.Bytes())
	return b, err
}

func (p *Pool) alloc(size, align int, at site) (mpool.Buffer, error) {
	p.inspectNew()
	return p.allocPadded(size, size+guardSize, at, func(n int) (mpool.Buffer, error) { return p.inner.Alloc(n, align) })
}

// allocPadded asks for padded bytes, and gives up first the quarantine and then the
// padding. An error is therefore the one for the caller's own size.
func (p *Pool) allocPadded(size, padded int, at site, ask func(size int) (mpool.Buffer, error)) (mpool.Buffer, error) {
	if size > 0 && size <= format.MaxRegion {
		b, err := ask(padded)
		p.uncount(err)
		if err != nil && p.flushFor(err) {
			b, err = ask(padded)
			p.uncount(err)
		}
		if err == nil {
			return p.track(b, size, at)
		}
	}
	b, err := ask(size)
	if err != nil || size == 0 {
		return b, err
	}
	return p.track(b, size, at)
}

// flushFor empties the quarantine if that might cure err, and reports whether it did.
func (p *Pool) flushFor(err error) bool {
	if errors.Is(err, mpool.ErrInvalid) || p.options.Shared != nil || p.quarantine.len() == 0 {
		return false
	}
	p.flush()
	return true
}

// uncount keeps a refusal that the caller will not see out of the statistics.
func (p *Pool) uncount(err error) {
	if errors.Is(err, mpool.ErrNoMemory) {
		p.retried++
	}
}

// track makes a new hold the caller's, at the size that was asked for.
func (p *Pool) track(b mpool.Buffer, size int, at site) (mpool.Buffer, error) {
	if p.closed {
		return mpool.Buffer{}, core.ErrClosed
	}
	p.reused(b)
	if size < len(b.Bytes()) {
		var err error
		if b, err = p.options.Blocks.Shorten(b, size); err != nil {
			return mpool.Buffer{}, err
		}
	}
	r := &record{buffer: b, made: at}
	r.room, r.align = p.options.Blocks.Shape(b)
	p.setGuard(r)
	p.live[b] = r
	return b, nil
}

// AllocContext implements mpool.AllocContextPool. It leaves p.mu to the wait list's
// dispatcher, since whoever holds that may be waiting for the source.
func (p *Pool) AllocContext(ctx context.Context, size, align int) (mpool.Buffer, error) {
	if err := p.core.CheckWait(ctx, size, align); err != nil || size == 0 {
		return mpool.Buffer{}, err
	}
	at := here("allocated")
	var state atomic.Int32
	const refused, returned = 1, 2
	defer func() {
		if state.Swap(returned) == refused {
			p.waiters.Add(-1)
		}
	}()
	waits := func() {
		if state.CompareAndSwap(0, refused) {
			p.waiters.Add(1)
		}
	}
	return p.core.Wait(ctx, core.Request{Size: size, Align: align, Free: p.discard, Waits: waits, Alloc: func(size, align int) (mpool.Buffer, error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		b, err := p.alloc(size, align, at)
		if p.uncount(err); err != nil {
			waits() // before the next Free can put its block in quarantine
		}
		return b, err
	}})
}

// discard frees a buffer that nobody has seen.
func (p *Pool) discard(b mpool.Buffer) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.live, b)
	return p.inner.Free(b)
}

// Realloc implements mpool.Mpool. After an overrun it fails once, and b stays held.
func (p *Pool) Realloc(b mpool.Buffer, size int) (mpool.Buffer, error) {
	if b == (mpool.Buffer{}) {
		return p.Alloc(size, 0)
	}
	at := here("reallocated")
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.recordOf(b)
	if r == nil || size < 0 {
		resized, err := p.inner.Realloc(b, size)
		return resized, p.explain(b, err)
	}
	if err := p.checkGuard(r, "Realloc", at); err != nil {
		return mpool.Buffer{}, err
	}
	padded := min(size+guardSize, max(r.room, size))
	// The pool within would free the old block unwatched, so moving is done here.
	old := len(b.Bytes())
	halved := size <= old/2 || size <= r.room/2 && r.room/2 < old
	if halved || size > max(old, r.room-guardSize) {
		moved, err := p.alloc(size, r.align, at)
		if err == nil {
			return p.move(r, moved, at)
		}
		p.uncount(err)
		padded = size + guardSize // a block may yet be resized where it is
	}
	resized, err := p.allocPadded(size, padded, at, func(n int) (mpool.Buffer, error) {
		resized, err := p.inner.Realloc(b, n)
		p.forget(resized.Addr()) // if it moved to a watched block, what lies there is not poison to mend
		return resized, err
	})
	if err == nil {
		delete(p.live, b)
	}
	return resized, err
}

func (p *Pool) move(from *record, to mpool.Buffer, at site) (mpool.Buffer, error) {
	fail := func(err error) (mpool.Buffer, error) {
		delete(p.live, to)
		return mpool.Buffer{}, errors.Join(err, p.inner.Free(to))
	}
	// A copy that can fail comes before the buffer is stale. Any other comes after, when no peer can write to it.
	if p.core.Opaque() {
		if err := p.core.CopyBytes(to.Bytes(), from.buffer.Bytes()); err != nil {
			return fail(err)
		}
	}
	reissued, err := p.options.Blocks.Reissue(from.buffer)
	if err != nil {
		return fail(err)
	}
	if !p.core.Opaque() {
		copy(to.Bytes(), reissued.Bytes())
	}
	delete(p.live, from.buffer)
	p.retire(from, reissued, at)
	return to, nil
}

// Free implements mpool.Mpool. It frees b even if it has corruption to report.
func (p *Pool) Free(b mpool.Buffer) error {
	at := here("freed")
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.recordOf(b)
	if r == nil {
		return p.explain(b, p.inner.Free(b))
	}
	delete(p.live, b)
	err := p.checkGuard(r, "Free", at)
	if reissued, notLast := p.options.Blocks.Reissue(b); notLast == nil {
		p.retire(r, reissued, at)
	} else {
		err = errors.Join(err, p.inner.Free(b))
	}
	return errors.Join(err, p.findings.take())
}
