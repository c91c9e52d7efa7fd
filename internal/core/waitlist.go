package core

import (
	"container/list"
	"math"
	"sync"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/mpool"
)

// A waitList is waiters in their order of arrival. It ends with the last of them.
type waitList struct {
	pool    *Pool
	bubble  proc.Bubble
	changed chan struct{} // tells the dispatcher of an arrival or a departure

	mu       *sync.Mutex // waiting.mu, which the methods that do not take it expect to be held
	waiters  list.List
	numbered uint64
	bytes    int       // that the waiters want
	unseen   int       // waiters that have no refusal yet
	least    need      // no waiter needs less, in size or in alignment
	refusals []refusal // since room may last have appeared
}

// need is a size and an alignment.
type need struct{ size, align int }

func (w *waiter) need() need { return need{w.Size, max(w.Align, format.MinAlign)} }

func (n need) min(m need) need { return need{min(n.size, m.size), min(n.align, m.align)} }

// within reports whether n needs no more than m.
func (n need) within(m need) bool { return n.size <= m.size && n.align <= m.align }

var greatestNeed = need{math.MaxInt, math.MaxInt}

// A refusal stands for any request that needs as much or more.
type refusal struct {
	need
	err error
}

// refusalOf returns nil unless n is known to fail.
func (q *waitList) refusalOf(n need) error {
	for _, r := range q.refusals {
		if r.within(n) {
			return r.err
		}
	}
	return nil
}

func (q *waitList) first() *waiter {
	if e := q.waiters.Front(); e != nil {
		return e.Value.(*waiter)
	}
	return nil
}

func (w *waiter) next() *waiter {
	if e := w.place.Next(); e != nil {
		return e.Value.(*waiter)
	}
	return nil
}

// oldest returns the first eligible waiter, or nil.
func (q *waitList) oldest(eligible func(*waiter) bool) *waiter {
	w := q.first()
	for w != nil && !eligible(w) {
		w = w.next()
	}
	return w
}

// smallest returns the oldest of the eligible waiters that want the fewest bytes, or nil.
func (q *waitList) smallest(eligible func(*waiter) bool) (smallest *waiter) {
	for w := q.first(); w != nil; w = w.next() {
		if (smallest == nil || w.Size < smallest.Size) && eligible(w) {
			smallest = w
		}
	}
	return smallest
}

func (q *waitList) add(w *waiter) {
	if q.waiters.Len() == 0 {
		q.least, q.refusals = greatestNeed, nil
	}
	q.numbered++
	q.unseen++
	q.bytes += w.Size
	w.place, w.number, q.least = q.waiters.PushBack(w), q.numbered, q.least.min(w.need())
	if err := q.refusalOf(w.need()); err != nil {
		q.refuse(w, err)
	} else {
		q.notify()
	}
}

func (q *waitList) notify() {
	select {
	case q.changed <- struct{}{}:
	default:
	}
}

// refuse notes why w has to wait.
func (q *waitList) refuse(w *waiter, err error) {
	if w.refusal == nil {
		q.unseen--
		q.pool.waits.Add(1)
		if w.Waits != nil {
			w.Waits()
		}
	}
	w.refusal = err
}

func (q *waitList) remove(w *waiter) {
	if w.refusal == nil {
		q.unseen--
	}
	q.bytes -= w.Size
	q.waiters.Remove(w.place)
	w.place = nil
}

// answer ends w's wait.
func (q *waitList) answer(w *waiter, b mpool.Buffer, err error) {
	q.remove(w)
	w.buffer, w.err = b, err
	close(w.done)
}

// requeue sends w to the back, here and among the peers.
func (q *waitList) requeue(w *waiter) {
	q.numbered++
	w.number, w.since = q.numbered, proc.Now()
	q.waiters.MoveToBack(w.place)
}

// isAttempting takes q.mu, and reports whether an attempt for w is under way or due.
func (q *waitList) isAttempting(w *waiter) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return w.trying || w.refusal == nil
}

// abandon takes q.mu, and returns why w was waiting, or nil if it has its answer.
func (q *waitList) abandon(w *waiter) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if w.place == nil {
		return nil
	}
	if w.refusal == nil {
		q.refuse(w, errUnanswered)
	}
	if w == q.first() {
		q.notify()
	}
	if w.gone = true; !w.trying {
		q.remove(w)
	}
	return w.refusal
}

// front takes q.mu, and returns what the peer shows the others. The waiter is nil if there is none.
func (q *waitList) front() (first *waiter, d Demand) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if first = q.first(); first != nil {
		d = Demand{first.since, q.least.size, q.waiters.Len(), q.bytes}
	}
	return first, d
}
