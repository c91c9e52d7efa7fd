package core

import (
	"slices"
	"time"

	"github.com/mcapool/mcapool/mpool"
)

const (
	// After so many refusals in a row the smallest waiter is tried, whose refusal stands for
	// all. Otherwise waiters that came in falling order of size would each cost an attempt.
	maxRefusals = 4
	// slowAttempt is how long an attempt may keep the other waiters from the room that there is.
	slowAttempt = 2 * time.Millisecond
)

// serve takes q.mu, and tries in order the waiters that are here now, apart from those that
// are known to fail. If only is true it tries no other than favoured, which is the first or nil.
// It reports whether any got an answer.
func (q *waitList) serve(only bool, favoured *waiter) (answered bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	last, least, refused := q.numbered, greatestNeed, 0
	for w := q.first(); w != nil; {
		heldBack := only && w != favoured
		if q.pool.waiting.closed.Load() || q.unseen == 0 && (heldBack || q.refusalOf(q.least) != nil) {
			return answered
		}
		next := w.next()
		switch err := q.refusalOf(w.need()); {
		case err != nil:
			q.refuse(w, err)
		case w.number > last: // or a stream of arrivals would keep the round from ending
		case heldBack:
			q.refuse(w, errHeldBack)
		case refused == maxRefusals:
			w = q.smallest(func(w *waiter) bool { return w.number <= last && q.refusalOf(w.need()) == nil })
			q.attempt(w, true)
			answered, refused, next = answered || w.place == nil, 0, q.first()
		default:
			next = q.attempt(w, !only)
			if refused++; w.place == nil {
				answered, refused = true, 0
			}
		}
		if w.place != nil {
			least = least.min(w.need())
		}
		w = next
	}
	q.least = least
	return answered
}

// attempt lets go of q.mu while it allocates for w, and returns the waiter after it.
// If others is true, they may be served meanwhile.
func (q *waitList) attempt(w *waiter, others bool) (next *waiter) {
	b, err := q.allocFor(w, func(size, align int) (mpool.Buffer, error) {
		if _, private := q.pool.Line.(alone); private && others && w.AllocMapped != nil {
			defer q.serveMeanwhile()()
		}
		return w.Alloc(size, align)
	})
	next = w.next()
	if isRefusal(err) {
		q.refusals = slices.DeleteFunc(q.refusals, func(r refusal) bool { return w.need().within(r.need) })
		q.refusals = append(q.refusals, refusal{w.need(), err})
		q.refuse(w, err)
	}
	if w.gone || !isRefusal(err) {
		q.answer(w, b, err)
	}
	return next
}

// allocFor calls alloc without q.mu, and keeps w in the wait list until then. If w has gone,
// the buffer has been freed again.
func (q *waitList) allocFor(w *waiter, alloc func(size, align int) (mpool.Buffer, error)) (mpool.Buffer, error) {
	w.trying = true
	q.mu.Unlock()
	b, err := alloc(w.Size, w.Align)
	q.mu.Lock()
	if w.gone && err == nil {
		q.mu.Unlock()
		_ = w.Free(b) // nobody is left to tell
		q.mu.Lock()
	}
	w.trying = false
	return b, err
}

// serveMeanwhile covers an attempt that may wait for a slow source. If it does, a second
// goroutine serves the other waiters from the regions that the pool has, until stop returns.
func (q *waitList) serveMeanwhile() (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	timer := time.AfterFunc(slowAttempt, func() {
		defer close(stopped)
		listener := q.pool.Waker.Listen()
		defer listener.Close()
		for {
			q.pool.allocator.Arm()
			q.serveMapped()
			select {
			case <-stopping:
				return
			case <-time.After(pause):
				listener.Sleep(PollInterval, q.changed)
			}
		}
	})
	return func() {
		if !timer.Stop() {
			close(stopping)
			q.notify()
			<-stopped
			q.notify() // in place of those that it took
		}
	}
}

// serveMapped takes q.mu. It serves the oldest waiters until one is refused, and then the smallest.
func (q *waitList) serveMapped() {
	q.mu.Lock()
	defer q.mu.Unlock()
	last := q.numbered
	eligible := func(w *waiter) bool { return !w.trying && w.number <= last && w.AllocMapped != nil }
	for _, pick := range []func(func(*waiter) bool) *waiter{q.oldest, q.smallest} {
		for w := pick(eligible); w != nil; w = pick(eligible) {
			b, err := q.allocFor(w, w.AllocMapped)
			if err != nil && !w.gone {
				break
			}
			q.answer(w, b, err)
		}
	}
}
