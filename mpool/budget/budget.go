// Package budget gives a part of a program, such as a query or a tenant, a limit of its own
// within a pool.
//
// A [Budget] is itself an [mpool.Mpool], with all its pool's abilities. It reserves nothing: an
// allocation needs room in the budget, in each budget around that, and in the pool.
//
// Only allocations are charged, at the size that was asked for, until the hold is freed, sent or
// transferred. What is received, imported or got by name is not. Free a buffer through the
// budget that allocated it: otherwise the charge stays until the budget is short of room and notices.
package budget

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/mpool"
)

// A Budget is a named part of a pool. It needs no Finalize: one that holds nothing can be dropped.
type Budget struct {
	pool  mpool.Mpool
	name  string
	limit int64
	core  *core.Pool  // nil if the pool is not one of this module's
	heap  heap.Access // zero unless it is shared

	used     atomic.Int64 // by the holds, and by the calls that are allocating
	closed   atomic.Bool
	waiters  atomic.Int32
	room     atomic.Pointer[core.WaitingRoom] // made for the first waiter
	refusals atomic.Int64
	frees    atomic.Int64 // calls of FreeAll, after which the budgets within it must prune

	mu        sync.Mutex
	holds     holds
	payer     uint32 // its number in a shared heap, or 0
	unpruned  int    // refusals since it last pruned
	freesSeen int64

	poolWaits sync.Map // its keys are the *context.CancelFunc of each wait for the pool
}

// New returns a budget of limit bytes within p, which may be another budget.
func New(p mpool.Mpool, name string, limit int) (*Budget, error) {
	if p == nil {
		return nil, core.ErrNilPool
	}
	if limit <= 0 {
		return nil, fmt.Errorf("%w: the limit of budget %q is %d: give a number of bytes above 0", mpool.ErrInvalid, name, limit)
	}
	b := &Budget{pool: p, name: name, limit: int64(limit)}
	if within, ok := mpool.As[interface{ Core() *core.Pool }](p); ok {
		b.core = within.Core()
	}
	b.heap, _ = heap.FindAccess(p)
	return b, nil
}

// Unwrap returns the pool, through which [mpool.As] finds the abilities that the budget leaves to it.
func (b *Budget) Unwrap() mpool.Mpool { return b.pool }

// Alloc implements [mpool.Mpool]. A request above the limit is [mpool.ErrTooLarge]. That error, and
// [mpool.ErrNoMemory] if it is the budget that lacks room, name the budget.
func (b *Budget) Alloc(size, align int) (mpool.Buffer, error) {
	if err := b.reserve(size); err != nil {
		return mpool.Buffer{}, b.countRefusal(err)
	}
	buffer, err := b.pool.Alloc(size, align)
	return b.settle(size, buffer, err)
}

// AllocZeroed implements [mpool.AllocZeroedPool].
func (b *Budget) AllocZeroed(size, align int) (mpool.Buffer, error) {
	if err := b.reserve(size); err != nil {
		return mpool.Buffer{}, b.countRefusal(err)
	}
	buffer, err := mpool.AllocZeroed(b.pool, size, align)
	return b.settle(size, buffer, err)
}

// Realloc implements [mpool.Mpool]. It needs room for the growth alone. A buffer that was not
// charged is from then on, unless it shrinks.
func (b *Budget) Realloc(old mpool.Buffer, size int) (mpool.Buffer, error) {
	had, reserved := len(old.Bytes()), 0
	if b.forget(old) {
		reserved = had
	}
	var resized mpool.Buffer
	growth, err := 0, b.checkOpen()
	if size > had {
		if growth = size - reserved; int64(size) > b.limit {
			growth = size // for the error
		}
		err = b.reserve(growth)
	}
	if err == nil {
		if resized, err = b.pool.Realloc(old, size); err != nil {
			b.release(growth)
		}
	}
	switch {
	case reserved+growth == 0:
	case err == nil:
		b.release(reserved + growth - size)
		return b.settle(size, resized, nil)
	case reserved > 0 && !errors.Is(err, mpool.ErrStale):
		b.charge(old)
	default:
		b.release(reserved)
	}
	return resized, b.countRefusal(err)
}

// Free implements [mpool.Mpool].
func (b *Budget) Free(buffer mpool.Buffer) error {
	if b.closed.Load() {
		return b.errClosed()
	}
	charged := b.forget(buffer)
	err := b.pool.Free(buffer)
	if charged {
		b.release(len(buffer.Bytes()))
	}
	return err
}

// FreeSlice implements [mpool.FreeSlicePool].
func (b *Budget) FreeSlice(mem []byte) error {
	if b.closed.Load() {
		return b.errClosed()
	}
	b.mu.Lock()
	buffer := b.holds.take(mem)
	b.mu.Unlock()
	if buffer.Data != nil {
		err := b.pool.Free(buffer.Public())
		if b.release(buffer.Size); err == nil || !errors.Is(err, mpool.ErrStale) {
			return err
		}
		// That hold had ended without the budget, and the block may have another.
	}
	return mpool.FreeSlice(b.pool, mem)
}

// FreeAll frees every buffer that the budget is charged for, with those of the budgets within it, and
// spares what was sent. No call may be allocating from those budgets meanwhile, and nothing may use the
// memory afterwards. The budget stays open.
func (b *Budget) FreeAll() (err error) {
	if err := b.checkOpen(); err != nil {
		return err
	}
	defer b.frees.Add(1)
	for _, buffer := range b.held() {
		if freeErr := b.Free(buffer); !errors.Is(freeErr, mpool.ErrStale) && !errors.Is(err, mpool.ErrClosed) {
			err = errors.Join(err, freeErr)
		}
	}
	return err
}

// Register implements [mpool.Mpool].
func (b *Budget) Register(mem []byte, access mpool.Access) (mpool.Registration, error) {
	if b.closed.Load() {
		return mpool.Registration{}, b.errClosed()
	}
	return b.pool.Register(mem, access)
}

// Deregister implements [mpool.Mpool].
func (b *Budget) Deregister(r mpool.Registration) error {
	if b.closed.Load() {
		return b.errClosed()
	}
	return b.pool.Deregister(r)
}

// Stats implements [mpool.StatsPool], with the budget's own figures: the live buffers, their bytes,
// which count as committed too, the limit as the capacity, what is left of it as the largest free run, the refusals and the waits.
func (b *Budget) Stats() (mpool.Stats, error) {
	if err := b.checkOpen(); err != nil {
		return mpool.Stats{}, err
	}
	b.prune()
	s := mpool.Stats{CapacityBytes: b.limit, Peers: 1, Refusals: b.refusals.Load()}
	for _, buffer := range b.held() {
		s.LiveBuffers++
		s.LiveBytes += int64(len(buffer.Bytes()))
	}
	s.CommittedBytes, s.LargestFreeRunBytes, s.Waiters = s.LiveBytes, b.limit-s.LiveBytes, int64(b.waiters.Load())
	if room := b.room.Load(); room != nil {
		s.Waits = room.Waits()
	}
	return s, nil
}

// Finalize ends the budget and its waits, and leaves the pool open. Buffers that it is still
// charged for are reported as [mpool.ErrLeak], and stay held: the pool can free them.
func (b *Budget) Finalize() error {
	if b.closed.Swap(true) {
		return nil
	}
	b.endWaits()
	b.prune()
	var leaked [][]byte
	for _, buffer := range b.held() {
		leaked = append(leaked, buffer.Bytes())
		b.uncharge(buffer)
	}
	if err := core.Leak(leaked); err != nil {
		return fmt.Errorf("budget %q: %w", b.name, err)
	}
	return nil
}

func (b *Budget) checkOpen() error {
	switch {
	case b.closed.Load():
		return b.errClosed()
	case b.core != nil && b.core.Closed.Load():
		return core.ErrClosed
	}
	return nil
}

func (b *Budget) errClosed() error {
	return fmt.Errorf("%w: budget %q cannot be used again, so make another", mpool.ErrClosed, b.name)
}

func (b *Budget) countRefusal(err error) error {
	if err != nil && errors.Is(err, mpool.ErrNoMemory) {
		b.refusals.Add(1)
	}
	return err
}

// A refusal is worded only when it is read, since it must be cheap.
type refusal struct {
	name              string
	size, used, limit int64
}

func (*refusal) Unwrap() error { return mpool.ErrNoMemory }

func (e *refusal) Error() string {
	return fmt.Sprintf("%v: no room for %s in budget %q, which has %s of its %s in use: free its buffers, allocate with a time-out (AllocContext in Go) or raise its limit",
		mpool.ErrNoMemory, quantity.Bytes(e.size), e.name, quantity.Bytes(e.used), quantity.Bytes(e.limit))
}
