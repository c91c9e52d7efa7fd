package budget

import (
	"context"
	"errors"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// AllocContext implements [mpool.AllocContextPool]. It waits for room in the budget, by the rules
// of [mpool.AllocContext], and keeps that while it waits for the pool.
func (b *Budget) AllocContext(ctx context.Context, size, align int) (mpool.Buffer, error) {
	err := core.CheckContext(ctx)
	if err == nil && b.core != nil { // or it would wait with a request that the pool refuses at once
		err = b.core.CheckWait(ctx, size, align)
	}
	if err == nil {
		err = b.await(ctx, size)
	}
	if err != nil {
		return mpool.Buffer{}, b.countRefusal(err)
	}
	buffer, err := b.awaitPool(ctx, size, align)
	return b.settle(size, buffer, err)
}

// awaitPool is mpool.AllocContext that Finalize ends too.
func (b *Budget) awaitPool(ctx context.Context, size, align int) (mpool.Buffer, error) {
	if _, unwrapped := b.pool.(interface{ Core() *core.Pool }); unwrapped && size > 0 { // a context would cost Go allocations
		if buffer, ok := core.AllocAtHand(b.core, size, align); ok {
			return buffer.Public(), nil
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	b.poolWaits.Store(&cancel, nil)
	defer b.poolWaits.Delete(&cancel)
	if b.closed.Load() {
		return mpool.Buffer{}, b.errClosed()
	}
	buffer, err := mpool.AllocContext(ctx, b.pool, size, align)
	if !b.closed.Load() {
		return buffer, err
	}
	if err == nil {
		_ = b.pool.Free(buffer) // it fails only if the pool is closed too
	}
	return mpool.Buffer{}, b.errClosed()
}

// endWaits follows the closing of the budget.
func (b *Budget) endWaits() {
	if room := b.room.Load(); room != nil {
		room.Close()
	}
	for cancel := range b.poolWaits.Range {
		(*cancel.(*context.CancelFunc))()
	}
}

// await is reserve that waits.
func (b *Budget) await(ctx context.Context, size int) error {
	if room := b.room.Load(); room == nil || !room.HeldBack() || size <= 0 || int64(size) > b.limit {
		if err := b.reserve(size); err == nil || !errors.Is(err, mpool.ErrNoMemory) {
			return err
		}
	}
	b.room.CompareAndSwap(nil, core.NewWaitingRoom())
	b.waiters.Add(1)
	defer b.waiters.Add(-1)
	peer := b.heap.Peer
	if peer != nil {
		peer.ChangeWait(0, format.BudgetWait)
		defer peer.ChangeWait(format.BudgetWait, 0)
	}
	_, err := b.room.Load().Wait(ctx, core.Request{
		Size: size,
		Alloc: func(size, _ int) (mpool.Buffer, error) {
			if err := b.reserve(size); err != nil {
				if peer != nil {
					peer.ShowWaits()
				}
				return mpool.Buffer{}, err
			}
			return raw.Buffer{Size: size}.Public(), nil // which stands for the reservation
		},
		Free: func(mpool.Buffer) error {
			b.release(size)
			return nil
		},
	})
	if errors.Is(err, mpool.ErrClosed) {
		return b.checkOpen()
	}
	return err
}
