package queue

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/internal/wake"
)

// One of a pool's sleepers, the leader, sleeps on the peer's futex, and wakes the others
// when their signals have been fired. A lone sleeper is thus woken by the kernel directly.

// pollInterval is how often the leader looks for dead peers and for wake-ups that were lost.
const pollInterval = 40 * time.Millisecond

type sleeper struct {
	end    *end
	signal *format.Signal
	armed  uint64
	ready  func() bool // whether a poll should wake it; nil for always
	leads  chan bool   // of a follower: false wakes it, and true makes it the leader
}

func (s *sleeper) fired() bool { return s.signal.Fired(s.armed) || s.end.closed.Load() }

type sleepers struct {
	mu        sync.Mutex
	hasLeader bool
	followers map[*sleeper]struct{}

	polled int64 // the leader's: when it last polled, in Unix milliseconds
}

// sleep returns once s should look again, or ctx has ended.
func (h *hub) sleep(ctx context.Context, s *sleeper) {
	if proc.CurrentBubble() != 0 {
		h.sleepInBubble(ctx, s)
	} else if h.sleepers.follow(ctx, s) {
		h.lead(ctx, s)
		h.sleepers.resign()
	}
}

// follow sleeps until s is woken, or reports that it is the leader.
func (w *sleepers) follow(ctx context.Context, s *sleeper) (leads bool) {
	w.mu.Lock()
	if fired := s.fired(); fired || !w.hasLeader {
		w.hasLeader = w.hasLeader || !fired
		w.mu.Unlock()
		return !fired
	}
	if w.followers == nil {
		w.followers = map[*sleeper]struct{}{}
	}
	s.leads, w.followers[s] = make(chan bool, 1), struct{}{}
	w.mu.Unlock()
	select {
	case leads = <-s.leads:
		return leads
	case <-ctx.Done():
		w.mu.Lock()
		w.release(s, false)
		w.mu.Unlock()
		return <-s.leads
	}
}

// release ends the sleep of s, if it is still a follower. The caller holds w.mu.
func (w *sleepers) release(s *sleeper, leads bool) {
	if _, follows := w.followers[s]; follows {
		delete(w.followers, s)
		s.leads <- leads
	}
}

func (w *sleepers) resign() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hasLeader = len(w.followers) > 0
	for s := range w.followers {
		w.release(s, true)
		return
	}
}

func (h *hub) lead(ctx context.Context, s *sleeper) {
	w, futex := &h.sleepers, h.Futex(h.Slot)
	if ctx.Done() != nil {
		defer context.AfterFunc(ctx, h.interrupt)()
	}
	for {
		seen := futex.Load()
		w.mu.Lock()
		for follower := range w.followers {
			if follower.fired() {
				w.release(follower, false)
			}
		}
		w.mu.Unlock()
		now := format.UnixMilli()
		if since := time.Duration(now-w.polled) * time.Millisecond; since < 0 || since >= pollInterval {
			if w.polled = now; h.poll(s) {
				return
			}
		}
		if s.fired() || ctx.Err() != nil {
			return
		}
		// The futex is the word's low half, on the little-endian machines that the format is for.
		sys.FutexWait(uintptr(unsafe.Pointer(futex)), uint32(seen), pollInterval-time.Duration(now-w.polled-1)*time.Millisecond)
	}
}

// interrupt has the leader look at its context.
func (h *hub) interrupt() {
	if h.enter() == nil {
		defer h.exit()
		wake.Peer(h.Futex(h.Slot))
	}
}

// poll wakes the followers that are ready, and reports whether the leader is.
func (h *hub) poll(leader *sleeper) bool {
	w := &h.sleepers
	h.RecoverSuspects()
	h.Peer.ShowWaits()
	w.mu.Lock()
	followers := slices.Collect(maps.Keys(w.followers))
	w.mu.Unlock()
	for _, s := range followers {
		if s.ready == nil || s.ready() {
			w.mu.Lock()
			w.release(s, false)
			w.mu.Unlock()
		}
	}
	return leader.ready == nil || leader.ready()
}

// sleepInBubble blocks durably, so that the bubble's clock runs.
func (h *hub) sleepInBubble(ctx context.Context, s *sleeper) {
	l := h.bubbles.Listen()
	defer l.Close()
	for began := time.Now(); !s.fired() && ctx.Err() == nil; {
		if !l.Poll(pollInterval, began, ctx.Done()) {
			h.Peer.ShowWaits()
			if h.RecoverSuspects(); s.ready == nil || s.ready() {
				return
			}
		}
	}
}
