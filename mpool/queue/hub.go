package queue

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/internal/mq"
	"github.com/mcapool/mcapool/internal/peer"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/wake"
	"github.com/mcapool/mcapool/mpool"
)

// A hub is what the senders and receivers of one pool share. The metadata stays mapped for
// a goroutine that has entered the hub, or has locked an end that is open.
type hub struct {
	heap.Access
	*mq.Area // set by the first open

	calls   atomic.Int64 // between enter and exit
	closed  atomic.Bool
	checked atomic.Int64 // when it last looked for dead peers, in Unix milliseconds

	mu      sync.Mutex
	ends    map[*end]struct{}
	lenders [format.MaxPeers]atomic.Pointer[Receiver] // by the number in their loans' words, from 1

	sleepers sleepers
	bubbles  wake.Waker // for the sleepers in bubbles of testing/synctest
}

// enterHub returns p's hub, entered, after recovering the dead. The area is nil if there is
// none and it was not to create one.
func enterHub(p mpool.Mpool, create bool) (*hub, *mq.Area, error) {
	access, err := heap.AccessTo(p, "queues")
	if err != nil {
		return nil, nil, err
	}
	lender, err := access.Peer.Lender(func() peer.Lender { return &hub{Access: access, ends: map[*end]struct{}{}} })
	if err != nil {
		return nil, nil, err
	}
	h := lender.(*hub)
	if err := h.enter(); err != nil {
		return nil, nil, err
	}
	area, err := h.Peer.Queues(create)
	if err != nil {
		h.exit()
		return nil, nil, err
	}
	h.mu.Lock()
	if h.Area == nil && area != nil {
		h.Area = area
		h.bubbles.Attach(area.Futex(area.Slot))
	}
	h.mu.Unlock()
	h.RecoverSuspects()
	return h, area, nil
}

func (h *hub) enter() error {
	if h.calls.Add(1); h.closed.Load() {
		h.exit()
		return core.ErrClosed
	}
	return nil
}

func (h *hub) exit() { h.calls.Add(-1) }

// checkPeers recovers the dead, if that has not been tried for a poll interval.
func (h *hub) checkPeers(now int64) {
	if last := h.checked.Load(); uint64(now-last) >= uint64(pollInterval.Milliseconds()) && h.checked.CompareAndSwap(last, now) {
		h.RecoverSuspects()
	}
}

// Shutdown implements peer.Lender. The peer then recovers its own endpoints, as if it had died.
func (h *hub) Shutdown() (loans [][]byte) {
	h.mu.Lock()
	h.closed.Store(true)
	ends, area := slices.Collect(maps.Keys(h.ends)), h.Area
	h.mu.Unlock()
	for _, e := range ends {
		e.mu.Lock()
		e.closed.Store(true)
		e.finalized = true
		e.mu.Unlock()
	}
	if area != nil {
		wake.Peer(area.Futex(area.Slot))
	}
	for h.calls.Load() > 0 {
		proc.Sleep(100 * time.Microsecond)
	}
	h.bubbles.Detach()
	for b := range h.loans {
		loans = append(loans, b.Public().Bytes())
	}
	return loans
}
