package core

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// A caller of AllocContext does nothing that could block. If the allocator has no buffer
// at hand, it joins a wait list, whose dispatcher goroutine allocates for it. So it can always
// leave when its context ends, and a free wakes only those that it serves.

// PollInterval is how often the first waiter looks for what sends no wake-up: a peer's
// death, an expired transfer, or room in whatever backs the pool.
const PollInterval = 50 * time.Millisecond

// lastChance is how long a caller whose context has ended stays for an attempt that is
// under way. Most are that quick, and then no buffer is held in the caller's name later.
const lastChance = 2 * time.Millisecond

// A Request is what a waiter wants.
type Request struct {
	Size, Align int
	// Alloc makes one attempt, which must count no refusal.
	Alloc func(size, align int) (mpool.Buffer, error)
	// AllocMapped, if it is not nil, makes one that maps no region. It may be called while
	// Alloc is waiting for the source.
	AllocMapped func(size, align int) (mpool.Buffer, error)
	// Free takes back a buffer that came too late.
	Free func(mpool.Buffer) error
	// Waits, if it is not nil, is told that the request has to wait, which may be for
	// another's refusal. It must not block.
	Waits func()
}

// waiting is all who wait in a pool.
type waiting struct {
	turns  atomic.Int32 // in progress in this pool: see turn.go
	closed atomic.Bool

	// serving is held for a dispatcher's round, and guards rest and Pool.Line.
	// It comes before mu and the allocator's locks.
	serving sync.Mutex
	rest    rest

	mu sync.Mutex // guards the wait lists and their waiters
	// Each bubble of testing/synctest has a wait list of its own, since nobody else may wake it.
	lists map[proc.Bubble]*waitList
}

// A waiter is one call of AllocContext.
type waiter struct {
	Request
	done chan struct{} // closed once buffer and err are set

	place   *list.Element // nil once it has left the wait list
	number  uint64        // rises along the wait list
	since   time.Time     // on the machine's clock, for its place among other peers' waiters
	arrived time.Time
	turns   int   // that it has had in vain
	refusal error // why it waits; nil until the dispatcher has seen it
	trying  bool  // the dispatcher is allocating for it
	gone    bool  // the caller has returned meanwhile

	buffer mpool.Buffer
	err    error
}

// AllocContext implements mpool.AllocContextPool.
func (p *Pool) AllocContext(ctx context.Context, size, align int) (mpool.Buffer, error) {
	if err := p.CheckWait(ctx, size, align); err != nil || size == 0 {
		return mpool.Buffer{}, err
	}
	if b, ok := AllocAtHand(p, size, align); ok {
		return b.Public(), nil
	}
	return p.Wait(ctx, Request{Size: size, Align: align, Alloc: p.Find, AllocMapped: p.findMapped, Free: p.allocator.Free})
}

// AllocAtHand is AllocContext's attempt before it waits, for a request that has passed CheckWait
// and is not empty. It is no method, since users' pools would have it too.
func AllocAtHand(p *Pool, size, align int) (raw.Buffer, bool) {
	if p.waiting.turns.Load() != 0 {
		return raw.Buffer{}, false
	}
	return p.allocator.TryAlloc(size, align)
}

func (p *Pool) findMapped(size, align int) (mpool.Buffer, error) {
	if b, ok := p.allocator.SearchMapped(size, align); ok {
		return b.Public(), nil
	}
	return mpool.Buffer{}, mpool.ErrNoMemory
}

// CheckContext returns why a call that may wait should not start.
func CheckContext(ctx context.Context) error {
	if ctx == nil {
		return fmt.Errorf("%w: the context is nil: pass context.Background()", mpool.ErrInvalid)
	}
	return ctx.Err()
}

// CheckWait returns why AllocContext should not start.
func (p *Pool) CheckWait(ctx context.Context, size, align int) error {
	if err := CheckContext(ctx); err != nil {
		return err
	}
	if p.Closed.Load() {
		return ErrClosed
	}
	return p.CheckRequest(size, align)
}

// Wait keeps a request waiting that has passed CheckWait, until it is served or ctx ends.
func (p *Pool) Wait(ctx context.Context, r Request) (mpool.Buffer, error) {
	w := &waiter{Request: r, done: make(chan struct{}), since: proc.Now(), arrived: time.Now()}
	q := p.enlist(w)
	select {
	case <-w.done:
		return w.buffer, w.err
	case <-ctx.Done():
	}
	if q.isAttempting(w) {
		select {
		case <-w.done:
		case <-time.After(lastChance):
		}
	}
	if refusal := q.abandon(w); refusal != nil {
		return mpool.Buffer{}, p.CountRefusal(&gaveUpError{ctx.Err(), refusal})
	}
	return w.buffer, w.err
}

// enlist adds w to the wait list of the caller's bubble, and starts that if need be.
func (p *Pool) enlist(w *waiter) *waitList {
	bubble := proc.CurrentBubble()
	p.waiting.mu.Lock()
	defer p.waiting.mu.Unlock()
	q := p.waiting.lists[bubble]
	if q == nil {
		q = &waitList{pool: p, mu: &p.waiting.mu, bubble: bubble, changed: make(chan struct{}, 1)}
		if p.waiting.lists == nil {
			p.waiting.lists = map[proc.Bubble]*waitList{}
		}
		p.waiting.lists[bubble] = q
		go (&dispatcher{waitList: q}).run()
	}
	q.add(w)
	return q
}

// countWaiters counts the calls that have had to wait, and still do.
func (p *Pool) countWaiters() (n int64) {
	p.waiting.mu.Lock()
	defer p.waiting.mu.Unlock()
	for _, q := range p.waiting.lists {
		n += int64(q.waiters.Len() - q.unseen)
	}
	return n
}

// StopWaiting is the first step of Finalize. It has every waiter fail, and returns once
// no dispatcher will touch the allocator again, or holds a buffer that would count as a leak.
func (p *Pool) StopWaiting() {
	p.waiting.closed.Store(true)
	// Lock would stop a bubble's clock, on which the source may be sleeping.
	for !p.waiting.serving.TryLock() {
		time.Sleep(100 * time.Microsecond)
	}
	defer p.waiting.serving.Unlock()
	p.Line.Leave()
	p.Line = alone{} // for a second call, when the segment may have gone
	p.Waker.Detach()
	p.Waker.Wake()
}

var (
	errUnanswered = fmt.Errorf("%w: the pool was still looking for room, or waiting for its source or another peer: allow more time", mpool.ErrNoMemory)
	errHeldBack   = fmt.Errorf("%w: the free room was being kept for a request that had waited longer: allow more time, or use Alloc", mpool.ErrNoMemory)
)

// gaveUpError is AllocContext's when its context ends during the wait. It leaves
// the refusal unread until it is read itself.
type gaveUpError struct{ ended, refusal error }

func (e *gaveUpError) Unwrap() []error { return []error{e.ended, e.refusal} }
func (e *gaveUpError) Error() string   { return fmt.Sprintf("%v while waiting: %v", e.ended, e.refusal) }

func isRefusal(err error) bool { return err != nil && errors.Is(err, mpool.ErrNoMemory) }
