// Package core is what every pool has, whatever its allocator: its regions and their
// pins, the abilities, Finalize, and the wording of errors.
//
// An allocator embeds a [Pool], and so is the value that users hold: a wrapper would add
// a tenth to the time of Free. It supplies Free, Realloc and Lookup itself, and the rest
// of the contract is written once, here, on top of [Allocator].
package core

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/mcapool/mcapool/internal/pins"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/wake"
	"github.com/mcapool/mcapool/mpool"
)

// An Allocator cuts a pool's regions into buffers.
type Allocator interface {
	// Search returns a new buffer, for a size and an alignment that are within the limits.
	Search(size, align int) (raw.Buffer, error)
	// TryAlloc is Search if that need not wait for the source, a lock or another peer.
	TryAlloc(size, align int) (raw.Buffer, bool)
	// SearchMapped is Search within the regions that the pool has.
	SearchMapped(size, align int) (raw.Buffer, bool)
	// Arm comes before a waiter's last look, and never after StopWaiting. Room that appears
	// later must wake the pool's Waker, or that of the first peer in its Line.
	Arm()
	Free(mpool.Buffer) error
	// Position returns where a buffer that is held lies.
	Position(b raw.Buffer) (m *Mapping, offset int, err error)
	// AddStats fills in what concerns blocks, pages and peers.
	AddStats(*mpool.Stats) error
	// ReleaseIdle gives back the idle regions, and if asked the free pages of the
	// others. It reports whether there were any.
	ReleaseIdle(pages bool) (bool, error)
	// Shutdown waits for the calls in progress, and ends every region. Closed is set by then.
	Shutdown() error
}

// Pool is the part of a pool that does not depend on its allocator.
type Pool struct {
	Config
	Pins   *pins.Table
	Closed atomic.Bool
	Line   Line // an allocator that has peers sets it as it is built
	// Grown is set likewise if the capacity can rise. It returns that, or 0.
	Grown func() int

	allocator Allocator
	finalize  sync.Once

	_        [64]byte // the rest is written by calls that fail or wait
	Refusals atomic.Int64
	waits    atomic.Int64
	Waker    wake.Waker
	waiting  waiting
	copies   sync.RWMutex // read-locked during SourceCopy
}

// unfinalized keeps some pools from the collector: see New.
var unfinalized sync.Map

// New returns a pool that build gives its allocator. After an error, the source and the
// registrar are still the caller's to close.
func New[A Allocator](config Config, build func(*Pool) (A, error)) (A, error) {
	p := &Pool{Config: config, Pins: pins.NewTable(config.Pin, config.CacheLimits), Line: alone{}}
	p.Pins.Mlocks = config.Mlocks
	if p.Opaque() {
		p.Pins.Guard.SetOpaque()
	}
	allocator, err := build(p)
	if err != nil {
		p.Pins.Guard.Close()
		return allocator, errors.Join(err, p.Pins.Close(ErrClosed))
	}
	p.allocator = allocator
	// Any other source may need its own state, or a region's, for as long as a buffer is in use.
	if _, plain := config.Source.(Divisible); !plain {
		unfinalized.Store(p, nil)
	}
	return allocator, nil
}

// Core returns p, for mpool.As to find it within its allocator.
func (p *Pool) Core() *Pool { return p }

// LockIfOpen takes one of the allocator's locks, unless the pool is closed. Shutdown
// can then wait for the calls in progress by taking that lock.
func (p *Pool) LockIfOpen(mu *sync.Mutex) error {
	mu.Lock()
	if p.Closed.Load() {
		mu.Unlock()
		return ErrClosed
	}
	return nil
}

// Alloc implements mpool.Mpool.
func (p *Pool) Alloc(size, align int) (mpool.Buffer, error) {
	b, err := p.Find(size, align)
	return b, p.CountRefusal(err)
}

// Find is Alloc for a caller that may try again, so it counts no refusal.
func (p *Pool) Find(size, align int) (mpool.Buffer, error) {
	if p.Closed.Load() {
		return mpool.Buffer{}, ErrClosed
	}
	if err := p.CheckRequest(size, align); err != nil || size == 0 {
		return mpool.Buffer{}, err
	}
	b, err := p.allocator.Search(size, align)
	if err != nil {
		return mpool.Buffer{}, p.Pins.Guard.Explain(err)
	}
	return b.Public(), nil
}

// LimitsNow returns the limits with the capacity that the pool has grown to.
func (p *Pool) LimitsNow() Limits {
	l := p.Limits
	if p.Grown != nil {
		l.Capacity = max(l.Capacity, p.Grown())
	}
	return l
}

// CheckRequest is Limits.Check for the limits as they are now.
func (p *Pool) CheckRequest(size, align int) error {
	if size > p.Limits.Capacity {
		return p.LimitsNow().Check(size, align)
	}
	return p.Limits.Check(size, align)
}

// CountRefusal counts err if it is a refusal, and returns it.
func (p *Pool) CountRefusal(err error) error {
	if isRefusal(err) {
		p.Refusals.Add(1)
	}
	return err
}

// Register implements mpool.Mpool.
func (p *Pool) Register(mem []byte, access mpool.Access) (mpool.Registration, error) {
	r, err := p.Pins.Register(mem, access)
	if err == nil || !errors.Is(err, mpool.ErrNoMemory) {
		return r, err
	}
	// Idle regions count against the memlock limit too.
	if freed, releaseErr := p.allocator.ReleaseIdle(false); !freed || releaseErr != nil {
		return r, errors.Join(err, releaseErr)
	}
	return p.Pins.Register(mem, access)
}

// Deregister implements mpool.Mpool.
func (p *Pool) Deregister(r mpool.Registration) error { return p.Pins.Deregister(r) }

// Cache implements mpool.CachePool.
func (p *Pool) Cache(mem []byte) error { return p.Pins.Cache(mem) }

// Uncache implements mpool.CachePool.
func (p *Pool) Uncache(mem []byte) error { return p.Pins.Uncache(mem) }

// Trim implements mpool.TrimPool.
func (p *Pool) Trim() error {
	evictErr := p.Pins.Trim()
	_, err := p.allocator.ReleaseIdle(true)
	return errors.Join(evictErr, err)
}

// Stats implements mpool.StatsPool.
func (p *Pool) Stats() (mpool.Stats, error) {
	stats := mpool.Stats{CapacityBytes: int64(p.LimitsNow().Capacity), Refusals: p.Refusals.Load(), Waits: p.waits.Load(), Peers: 1}
	if err := p.allocator.AddStats(&stats); err != nil {
		return mpool.Stats{}, err
	}
	p.Pins.AddStats(&stats)
	stats.Waiters = p.countWaiters()
	return stats, nil
}

// Locate implements mpool.LocatePool.
func (p *Pool) Locate(b mpool.Buffer) (mpool.Location, error) {
	m, offset, err := p.allocator.Position(raw.OpenBuffer(b))
	if err != nil {
		return mpool.Location{}, err
	}
	path := m.region.Path
	if shared, ok := p.Source.(SharedSource); ok {
		path, err = shared.Path()
	} else if path == "" {
		err = errNoFile
	}
	if err != nil {
		return mpool.Location{}, err
	}
	return mpool.Location{Path: path, Offset: m.region.Offset + int64(offset), Size: len(b.Bytes())}, nil
}

// Finalize implements mpool.Mpool. A pin must end before its memory does, and both
// before whatever made them.
func (p *Pool) Finalize() (err error) {
	p.finalize.Do(func() {
		p.StopWaiting()
		unfinalized.Delete(p)
		err = p.Pins.Close(ErrClosed)
		p.Closed.Store(true)
		p.awaitCopies()
		err = errors.Join(err, p.allocator.Shutdown())
		if p.CloseRegistrar {
			err = errors.Join(err, CloseIfCloser(p.Registrar))
		}
		err = errors.Join(err, p.closeSource(errors.Is(err, ErrStillShared)))
	})
	return err
}

// closeSource closes the source once no pin reaches its memory: another pool's
// registration may outlast this pool. A peer that keeps blocks stays in its segment.
func (p *Pool) closeSource(stillShared bool) (err error) {
	guard := &p.Pins.Guard
	guard.Close()
	source, shared := p.Source.(SharedSource)
	if shared {
		source.Linger()
		if guard.Any() && p.PinAll {
			err = source.AllowRelease() // undoes MapSegment's KeepPages
		}
	}
	return errors.Join(err, guard.AfterUnpin(func() error {
		if shared && (stillShared || guard.Any()) {
			return nil
		}
		return CloseIfCloser(p.Source)
	}))
}

// CloseIfCloser closes a source or a registrar that is an io.Closer.
func CloseIfCloser(v any) error {
	if closer, ok := v.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
