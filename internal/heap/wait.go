package heap

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
	"unsafe"

	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/mpool"
)

// PollInterval is how often a sleeper looks for what rings no bell: a peer's
// death, an expired transfer, or room in whatever backs the pool.
const PollInterval = 50 * time.Millisecond

// waiters lets any number of goroutines sleep on one thread.
type waiters struct {
	mu    sync.Mutex
	round chan struct{} // closed when the bell rings; nil if nobody listens
	wake  chan struct{} // a private heap's futex
}

// AllocContext implements mpool.AllocContextPool.
func (h *Heap) AllocContext(ctx context.Context, size, align int) (mpool.Buffer, error) {
	if err := CheckContext(ctx); err != nil {
		return mpool.Buffer{}, err
	}
	b, err := h.find(size, align)
	for first := true; err != nil && errors.Is(err, mpool.ErrNoMemory); first = false {
		round := h.listen() // before looking, so that no free goes unheard
		if b, err = h.find(size, align); !errors.Is(err, mpool.ErrNoMemory) {
			break
		}
		if first {
			h.waits.Add(1)
		}
		select {
		case <-round:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			h.refusals.Add(1)
			return mpool.Buffer{}, GaveUp(ctx, err)
		}
	}
	return b.Public(), err
}

// CheckContext returns why AllocContext should not start.
func CheckContext(ctx context.Context) error {
	if ctx == nil {
		return fmt.Errorf("%w: the context is nil: pass context.Background()", mpool.ErrInvalid)
	}
	return ctx.Err()
}

// GaveUp returns AllocContext's error when ctx ends during the wait.
func GaveUp(ctx context.Context, refusal error) error {
	return &gaveUpError{ctx.Err(), refusal}
}

// gaveUpError leaves the refusal unread until it is read itself.
type gaveUpError struct{ ended, refusal error }

func (e *gaveUpError) Unwrap() []error { return []error{e.ended, e.refusal} }
func (e *gaveUpError) Error() string   { return fmt.Sprintf("%v while waiting: %v", e.ended, e.refusal) }

// listen returns a channel that is closed once room may have appeared.
func (h *Heap) listen() <-chan struct{} {
	w := &h.waiters
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.round != nil {
		return w.round
	}
	round := make(chan struct{})
	if h.pin() == nil {
		close(round)
		return round
	}
	h.bell.set(1)
	armed := h.bell.load()
	proc.Unpin()
	w.round = round
	go func() {
		if armed&1 != 0 {
			h.sleep(uint32(armed))
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.round = nil
		close(round)
	}()
	return round
}

// bellAddr is the bell's low half on the little-endian machines that the format is for.
func (h *Heap) bellAddr() uintptr { return uintptr(unsafe.Pointer(h.bell)) }

func (h *Heap) sleep(armed uint32) {
	if h.segment != nil {
		h.segment.Sleep(h.bellAddr(), armed, PollInterval)
		return
	}
	select {
	case <-h.waiters.wake:
	case <-time.After(PollInterval):
	}
}

// ring disarms the bell, and reports whether the caller must wake the sleepers.
// That cannot be done while pinned.
func (h *Heap) ring() bool {
	armed := h.bell.load()
	return armed&1 != 0 && h.bell.swap(armed, armed+1)
}

func (h *Heap) wake() {
	if h.segment != nil {
		h.segment.Wake(h.bellAddr())
		return
	}
	select {
	case h.waiters.wake <- struct{}{}:
	default:
	}
}

// announce wakes any sleepers. The caller holds a lock, and is not pinned.
func (h *Heap) announce() {
	if h.ring() {
		h.wake()
	}
}

// unpin unpins the goroutine, and wakes the sleepers if it rang the bell.
func (h *Heap) unpin(rang bool) {
	proc.Unpin()
	if rang {
		h.wake()
	}
}

// dismissWaiters returns when no goroutine sleeps on the bell of a closed heap.
func (h *Heap) dismissWaiters() {
	h.waiters.mu.Lock()
	round := h.waiters.round
	h.waiters.mu.Unlock()
	if round != nil {
		h.ring()
		h.wake()
		<-round
	}
}
