package debug

import (
	"errors"
	"fmt"

	"github.com/mcapool/mcapool/internal/pins"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

var _ interface {
	mpool.StatsPool
	mpool.TrimPool
	mpool.LookupPool
	mpool.AllocZeroedPool
	mpool.AllocContextPool
	mpool.SharePool
} = (*Pool)(nil)

// Stats implements mpool.StatsPool.
func (p *Pool) Stats() (mpool.Stats, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s, err := mpool.StatsOf(p.inner)
	if err != nil {
		return s, err
	}
	s.Refusals -= p.retried
	s.ProfileFailing = p.options.Profile.failing()
	if p.options.Shared == nil {
		quarantined := map[uintptr]bool{}
		for addr, f := range p.quarantine.byAddr {
			s.LiveBuffers--
			s.LiveBytes -= int64(len(f.buffer.Bytes()))
			quarantined[addr] = true
		}
		s.LargestFreeRunBytes, err = p.options.Blocks.LargestFreeRun(s.CapacityBytes, quarantined)
	}
	return s, err
}

// Trim implements mpool.TrimPool. It checks and empties the quarantine.
func (p *Pool) Trim() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.flush()
	return errors.Join(p.findings.take(), mpool.Trim(p.inner))
}

// Lookup implements mpool.LookupPool.
func (p *Pool) Lookup(mem []byte) (mpool.Buffer, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	b, err := mpool.Lookup(p.inner, mem)
	if f := p.quarantine.byAddr[b.Addr()]; f != nil && f.reissued == b {
		return mpool.Buffer{}, fmt.Errorf("%w: this process holds no buffer at %#x%v%v", mpool.ErrStale, b.Addr(), f.made, f.ended)
	}
	return b, err
}

// Share implements mpool.SharePool.
func (p *Pool) Share(b mpool.Buffer) (mpool.Handle, error) { return mpool.Share(p.inner, b) }

// Transfer implements mpool.SharePool. After an overrun it fails once, and b stays held.
func (p *Pool) Transfer(b mpool.Buffer) (mpool.Handle, error) {
	at := here("transferred")
	p.mu.Lock()
	defer p.mu.Unlock()
	if r := p.recordOf(b); r != nil {
		if err := p.checkGuard(r, "Transfer", at); err != nil {
			return mpool.Handle{}, err
		}
	}
	h, err := mpool.Transfer(p.inner, b)
	if err == nil {
		delete(p.live, b)
	}
	return h, p.explain(b, err)
}

// Import implements mpool.SharePool.
func (p *Pool) Import(h mpool.Handle) (mpool.Buffer, error) {
	at := here("imported")
	p.mu.Lock()
	defer p.mu.Unlock()
	b, err := mpool.Import(p.inner, h)
	if err != nil {
		return b, err
	}
	// Even if it is this block's next generation, the sender has written to it.
	p.forget(b.Addr())
	return p.track(b, len(b.Bytes()), at)
}

// HoldBegan is Import for a buffer from a queue or a name.
func (p *Pool) HoldBegan(b mpool.Buffer) {
	at := here("received")
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forget(b.Addr())
	_, _ = p.track(b, len(b.Bytes()), at) // which fails only after Finalize
}

// CheckHold reports an overrun of a buffer that is about to be sent, stored or acknowledged.
func (p *Pool) CheckHold(b mpool.Buffer) error {
	at := here("given up")
	p.mu.Lock()
	defer p.mu.Unlock()
	if r := p.recordOf(b); r != nil {
		return p.checkGuard(r, "Send, Put or Ack", at)
	}
	return nil
}

// HoldEnded follows such a call.
func (p *Pool) HoldEnded(b mpool.Buffer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.live, b)
}

// Register implements mpool.Mpool.
func (p *Pool) Register(mem []byte, access mpool.Access) (mpool.Registration, error) {
	if err := p.checkNotFreed(mem); err != nil {
		return mpool.Registration{}, err
	}
	r, err := p.inner.Register(mem, access)
	if !errors.Is(err, mpool.ErrNoMemory) {
		return r, err
	}
	// The quarantine may be all that keeps a pinned region.
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.flushFor(err) {
		return r, err
	}
	return p.inner.Register(mem, access)
}

// checkNotFreed refuses a block that the pool within takes for held, since the quarantine holds it.
func (p *Pool) checkNotFreed(mem []byte) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for addr, f := range p.quarantine.byAddr {
		if p.options.Shared == nil && raw.Overlaps(mem, addr, f.room) {
			return fmt.Errorf("%w%v%v", pins.NotHeld(addr), f.made, f.ended)
		}
	}
	return nil
}

// Deregister implements mpool.Mpool.
func (p *Pool) Deregister(r mpool.Registration) error { return p.inner.Deregister(r) }
