// Package debug is the decorator that watches a pool for leaks, overruns and
// writes after free.
//
// Each hold has a record with the stack that made it. A buffer is allocated with
// padding and then shortened, and the guard is the start of what its block has
// to spare. Free reissues the block, which succeeds only for its last hold and
// makes the buffer stale, poisons it and puts it in quarantine.
//
// A private pool's quarantine holds its blocks, and lets go of them before any
// refusal or wait. Another process could not make it do that, so a shared pool's
// blocks are free all along, and their generation tells whether anybody has had
// a right to write to them.
//
// One mutex covers each call, apart from waiting, so that Finalize cannot unmap
// what is being inspected.
package debug

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/mpool"
)

// Blocks is what an allocator offers beyond mpool's contract. See heap.Blocks.
type Blocks interface {
	Reissue(b mpool.Buffer) (mpool.Buffer, error)
	Shorten(b mpool.Buffer, size int) (mpool.Buffer, error)
	Shape(b mpool.Buffer) (room, align int)
	LargestFreeRun(capacity int64, quarantined map[uintptr]bool) (int64, error)
}

// Options describe the pool to watch.
type Options struct {
	Blocks     Blocks
	Shared     *heap.Blocks // nil unless the pool is shared
	Quarantine int          // the most bytes of freed blocks to watch
	Profile    *Profile     // may be nil; Finalize closes it
}

// Pool is a pool in debug mode. The abilities that it need not watch are reached
// through Unwrap.
type Pool struct {
	inner    mpool.Mpool
	options  Options
	finalize sync.Once
	core     *core.Pool
	waiters  atomic.Int64 // calls of AllocContext that have been refused

	mu         sync.Mutex
	closed     bool
	live       map[mpool.Buffer]*record
	quarantine quarantine
	findings   findings
	retried    int64  // refusals that the caller never saw
	readBack   []byte // where opaque memory is copied to be checked
}

// Wrap returns inner, which is built on a core, in debug mode.
func Wrap(inner mpool.Mpool, options Options) *Pool {
	p := &Pool{inner: inner, options: options, live: map[mpool.Buffer]*record{}, quarantine: quarantine{byAddr: map[uintptr]*freed{}}}
	p.core = inner.(interface{ Core() *core.Pool }).Core()
	if p.core.Opaque() {
		p.readBack = make([]byte, readBackSize)
	}
	options.Profile.follow(p.usage)
	return p
}

// Unwrap is for mpool.As.
func (p *Pool) Unwrap() mpool.Mpool { return p.inner }

// usage returns what is held, or after Finalize what was leaked.
func (p *Pool) usage() usage {
	p.mu.Lock()
	defer p.mu.Unlock()
	u := usage{}
	for b, r := range p.live {
		u.add(r.made, amount{1, len(b.Bytes())})
	}
	return u
}

// recordOf returns nil for a buffer that the pool within will refuse.
func (p *Pool) recordOf(b mpool.Buffer) *record {
	if p.closed {
		return nil
	}
	return p.live[b]
}

// Finalize implements mpool.Mpool.
func (p *Pool) Finalize() (err error) {
	p.finalize.Do(func() {
		found, closed := p.close()
		if errors.Is(closed, mpool.ErrLeak) {
			closed = fmt.Errorf("%w%v", closed, p.usage())
		}
		err = errors.Join(closed, found, p.options.Profile.Close())
	})
	return err
}

func (p *Pool) close() (found, closed error) {
	p.core.StopWaiting() // a dispatcher takes p.mu
	p.mu.Lock()
	defer p.mu.Unlock()
	p.flush()
	for _, r := range p.live {
		p.findings.add(p.checkGuard(r, "Finalize", site{}))
	}
	p.closed = true
	return p.findings.take(), p.inner.Finalize()
}
