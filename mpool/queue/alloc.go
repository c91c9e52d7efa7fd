package queue

import (
	"context"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// Alloc returns a buffer to send. It waits until the queue could take it, and then as
// [mpool.AllocContext] does. Until it is sent or freed, the buffer counts towards
// the limit on the backlog, so that unsent buffers cannot fill the pool. It is placed so that
// the backlog leaves room for large results too.
func (s *Sender) Alloc(ctx context.Context, size int) (mpool.Buffer, error) {
	if err := s.hub.Pool.CheckWait(ctx, size, 0); err != nil {
		return mpool.Buffer{}, err
	}
	charge := blockSize(size)
	reserve := func() (o obstacle, err error) {
		s.hub.checkPeers(format.UnixMilli())
		s.mu.Lock()
		defer s.mu.Unlock()
		if err := s.route(); err != nil {
			return o, err
		}
		if o = s.checkDepth(); o.kind == 0 {
			o = s.admit(charge, true)
		}
		if o.kind == 0 {
			s.account.add(s.table, charge)
		}
		return o, nil
	}
	o, err := reserve()
	if o.kind != 0 {
		err = s.await(ctx, s.allocating, o, reserve, nil)
	}
	if err != nil || size == 0 {
		return mpool.Buffer{}, err
	}
	b, err := s.allocBlock(ctx, size)
	if zone := s.hub.resultZone(); err == nil && zone.Overlaps(s.hub.Peer.Offset(raw.OpenBuffer(b)), size) {
		b, err = s.replace(ctx, b, zone)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed.Load():
	case err != nil:
		s.account.add(s.table, -charge)
		s.hub.WakeBacklog()
	default:
		s.account.unsent = append(s.account.unsent, raw.OpenBuffer(b))
		if !s.account.pruning {
			s.account.pruning = true
			proc.Go(s.keepPruning)
		}
	}
	return b, err
}

// allocBlock is mpool.AllocContext that Close ends too.
func (s *Sender) allocBlock(ctx context.Context, size int) (mpool.Buffer, error) {
	if unwrapped, ok := s.pool.(*heap.Shared); ok { // a context would cost Go allocations
		if b, ok := core.AllocAtHand(unwrapped.Core(), size, 0); ok {
			return b.Public(), nil
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.mu.Lock()
	s.allocs[ctx] = cancel
	if s.closed.Load() {
		cancel()
	}
	s.mu.Unlock()
	b, err := mpool.AllocContext(ctx, s.pool, size, 0)
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.allocs, ctx); err != nil && s.closed.Load() {
		err = s.usable()
	}
	return b, err
}

// resultZone is where no backlog builds up. Blocks never move, so half a pool of scattered
// messages could otherwise leave no gap for a result. It is three quarters of what the limit
// leaves. The rest lies above it, where the heap puts small blocks.
func (h *hub) resultZone() heap.Zone {
	units := h.Pool.LimitsNow().Capacity >> format.UnitShift
	spare := max(units-format.UnitsFor(h.Peer.Backlog()), 0)
	return heap.Zone{From: units - spare, To: units - spare/4}
}

// replace exchanges a new buffer in the zone for one outside it. If there is none to be
// had, it waits until there is, or the queue is empty: that takes a buffer from anywhere.
func (s *Sender) replace(ctx context.Context, b mpool.Buffer, zone heap.Zone) (mpool.Buffer, error) {
	h, size := s.hub, len(b.Bytes())
	s.watchers.Ended(b)
	recharge := func(mpool.Buffer) {}
	if payer := h.PayerOf(b); payer != nil {
		recharge = payer.Detach(b)
	}
	if err := (heap.Blocks{Heap: h.Pool.Heap}).FreeUnhinted(b); err != nil {
		recharge(mpool.Buffer{})
		return mpool.Buffer{}, err
	}
	var outside raw.Buffer
	attempt := func() (o obstacle, err error) {
		for dropped := true; dropped; {
			var ok bool
			if outside, ok = h.AllocOutside(zone, size); ok {
				break
			}
			dropped, o, err = s.shorten()
		}
		return o, err
	}
	o, err := attempt()
	if o.kind != 0 {
		err = s.await(ctx, s.replacing, o, attempt, nil)
	}
	switch recharge(outside.Public()); {
	case err != nil:
		return mpool.Buffer{}, err
	case outside.Origin == nil:
		return s.allocBlock(ctx, size)
	}
	s.watchers.Began(outside.Public())
	return outside.Public(), nil
}

// shorten drops a message if the longest of the outlets' queues allows that. Otherwise it
// returns the obstacle, unless they are all empty.
func (s *Sender) shorten() (dropped bool, o obstacle, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.route(); err != nil {
		return false, o, err
	}
	worst, oldest := s.longestQueue(s.hub.Current())
	if worst != nil && worst.DropOldest {
		s.hub.Drop(oldest)
		return true, o, nil
	} else if worst != nil {
		o = obstacle{atBacklog, worst, &s.hub.Room}
	}
	return false, o, nil
}
