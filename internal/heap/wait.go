package heap

import (
	"sync"

	"github.com/mcapool/mcapool/internal/proc"
)

// waiters lets any number of goroutines sleep on one thread.
type waiters struct {
	mu    sync.Mutex
	round chan struct{} // closed at the next wake-up; nil if nobody listens
}

// Listen implements core.Allocator.
func (h *Heap) Listen() <-chan struct{} {
	w := &h.waiters
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.round != nil {
		return w.round
	}
	round := make(chan struct{})
	if h.lockCache() == nil {
		close(round)
		return round
	}
	value, armed := h.wakeWord.Arm()
	proc.UnlockP()
	w.round = round
	go func() {
		if armed {
			h.peers.Sleep(value)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.round = nil
		close(round)
	}()
	return round
}

// wakeWaiters wakes any sleepers. The caller holds a lock, but not its P.
func (h *Heap) wakeWaiters() {
	if h.wakeWord.Disarm() {
		h.peers.Wake()
	}
}

// unlockCache unlocks the P, and then wakes the sleepers if the caller has disarmed the
// wake word. That takes a system call, which a locked P must not make.
func (h *Heap) unlockCache(disarmed bool) {
	proc.UnlockP()
	if disarmed {
		h.peers.Wake()
	}
}

// stopWaiters returns when no goroutine sleeps on the wake word of a closed heap.
func (h *Heap) stopWaiters() {
	h.waiters.mu.Lock()
	round := h.waiters.round
	h.waiters.mu.Unlock()
	if round != nil {
		h.wakeWord.Disarm()
		h.peers.Wake()
		<-round
	}
}
