package core

import (
	"context"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// A WaitingRoom is a pool's wait list alone, for a limit that has no memory of its own.
type WaitingRoom struct{ pool Pool }

// unarmed stands in for the allocator: whoever makes room always calls Wake.
type unarmed struct{ Allocator }

func (unarmed) Arm() {}

// NewWaitingRoom returns an empty one.
func NewWaitingRoom() *WaitingRoom {
	return &WaitingRoom{Pool{Line: alone{}, allocator: unarmed{}}}
}

// Wait is Pool.Wait.
func (w *WaitingRoom) Wait(ctx context.Context, r Request) (mpool.Buffer, error) {
	return w.pool.Wait(ctx, r)
}

// HeldBack reports whether a new request must wait, since it is an older one's turn.
func (w *WaitingRoom) HeldBack() bool { return w.pool.waiting.turns.Load() != 0 }

// Waits counts the requests that had to.
func (w *WaitingRoom) Waits() int64 { return w.pool.waits.Load() }

// Wake says that room may have appeared.
func (w *WaitingRoom) Wake() { w.pool.Waker.Wake() }

// Close has every waiter fail, now and later.
func (w *WaitingRoom) Close() { w.pool.StopWaiting() }

// Holds reports whether b is a hold in p. It is no method, since users' pools would have it too.
func Holds(p *Pool, b mpool.Buffer) bool {
	_, _, err := p.allocator.Position(raw.OpenBuffer(b))
	return err == nil
}
