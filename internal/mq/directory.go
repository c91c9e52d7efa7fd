package mq

import (
	"fmt"
	"iter"
	"runtime"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/mpool"
)

// A Queue is one that was live when it was found.
type Queue struct {
	*format.Queue
	format.Settings
	Ref format.QueueRef
}

// Exists reports whether the queue has not been deleted.
func (q *Queue) Exists() bool { return q.Is(q.Ref) }

// Orphaned reports whether q is transient, and its creator is known to have died.
func (a *Area) Orphaned(q *Queue) bool {
	return q.Transient && a.Meta.Header.Slots[q.Load().Peer()].Gone()
}

// Find yields the live queues that match.
func (a *Area) Find(match func(*format.Queue) bool) iter.Seq[*Queue] {
	return func(yield func(*Queue) bool) {
		for i := range a.Queues() {
			q := &a.Queue[i]
			if w := q.Load(); w.State() == format.Live && match(q) {
				if found := (&Queue{q, q.Settings(), format.RefOf(i, w)}); found.Exists() && !yield(found) {
					return
				}
			}
		}
	}
}

// Named returns the queue of that name, or nil.
func (a *Area) Named(name string) *Queue {
	for q := range a.Find(func(q *format.Queue) bool { return q.Name.Is(name) }) {
		return q
	}
	return nil
}

// Create makes a queue, or returns nil if another peer was first.
//
// Each creator proposes its entry and then looks at the others, so of two with one name, one at
// least sees the other. It gives way to one that is live, and rejects one that is only proposed.
func (a *Area) Create(s format.Settings) (*Queue, error) {
	i, err := claim(a, a.Queue[:], &a.QueuesUsed, func(i int) bool {
		w := a.Queue[i].Load()
		return w.State() == format.Unused && a.Queue[i].CAS(w, w.Then(format.Claimed, a.Slot))
	})
	if i < 0 {
		err = fmt.Errorf("%w: the pool has %d queues, which is the most: delete some, or make those of clients transient", mpool.ErrNoMemory, format.MaxQueues)
	}
	if err != nil {
		return nil, err
	}
	q := &a.Queue[i]
	configure(q, s)
	for {
		w := q.Load().Then(format.Proposed, a.Slot)
		q.Control.Store(uint64(w))
		if !a.rejectRivals(q, s.Name) {
			q.Control.Store(uint64(q.Load().Then(format.Unused, 0)))
			return nil, nil
		}
		if q.CAS(w, w.Then(format.Live, a.Slot)) {
			a.Members.Advance()
			return &Queue{q, s, format.RefOf(i, w)}, nil
		}
		runtime.Gosched()
	}
}

func configure(q *format.Queue, s format.Settings) {
	var flags uint64
	if s.DropOldest {
		flags |= format.DropOldest
	}
	if s.Transient {
		flags |= format.Transient
	}
	q.Name.Set(s.Name)
	q.Topic.Set(s.Topic)
	q.Depth.Write(uint64(s.Depth))
	q.Limit.Write(uint64(s.MaxDeliveries))
	q.Flags.Write(flags)
	q.Drops.Write(0)
	q.Redeliveries.Write(0)
}

// rejectRivals reports whether no other queue of that name is live.
func (a *Area) rejectRivals(own *format.Queue, name string) bool {
	for i := range a.Queues() {
		q := &a.Queue[i]
		for w := q.Load(); q != own && (w.State() == format.Proposed || w.State() == format.Live) && q.Name.Is(name); w = q.Load() {
			if w.State() == format.Live {
				return false
			}
			q.CAS(w, w.Then(format.Claimed, w.Peer()))
		}
	}
	return true
}

// Delete ends a queue and the messages that wait in it, and reports whether it existed.
func (a *Area) Delete(q *Queue) bool {
	w := q.Load()
	if !q.Exists() || !q.CAS(w, w.Then(format.Unused, 0)) {
		return false
	}
	a.Members.Advance()
	a.tidy()
	members := a.Current()
	a.wakeAll(members.Rings[q.Ref])
	a.wakeAll(members.Receivers[q.Ref])
	a.WakeBacklog()
	return true
}
