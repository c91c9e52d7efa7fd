package queue

import (
	"cmp"
	"slices"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/mq"
)

// order is how a receiver chooses its next message. It goes round the senders' rings, so that
// none starves another, and takes a message that was given back once those that waited then
// have gone. It stops watching a ring that stays empty, whose sender then tells it of the next message.
type order struct {
	changes uint64 // the queue's, when this was brought up to date
	members *mq.Members

	watched  []watchedRing
	cursor   int
	dormant  []*format.Table
	returned []returnedMessage // by epoch
}

type watchedRing struct {
	*format.Table
	misses int
}

type returnedMessage struct {
	mq.Candidate
	epoch uint64
}

// dormantAfter is how many times in a row a ring must be found empty. It is well above the
// polls of a round trip, since waking a ring costs both sides cache misses.
const dormantAfter = 1024

// next returns the message to try for, if there is one. A receiver that has no vacant cell
// can take only what it has given back itself.
func (r *Receiver) next(vacant bool) (mq.Candidate, error) {
	h, o := r.hub, &r.order
	if changes := r.queue.Changes.Load(); changes != o.changes || o.members == nil {
		o.changes = changes
		r.refresh()
	}
	if slices.Contains(o.members.Broken, r.queue.Ref) {
		return mq.Candidate{}, mq.Damaged(r.queue)
	}
	if i := r.dueReturn(vacant); i >= 0 {
		c := o.returned[i].Candidate
		o.returned = slices.Delete(o.returned, i, i+1)
		return c, nil
	}
	for n := len(o.watched); vacant && n > 0; n-- {
		if o.cursor++; o.cursor >= len(o.watched) {
			o.cursor = 0
		}
		ring := &o.watched[o.cursor]
		if ring.misses++; ring.misses > dormantAfter && len(o.watched) > 1 {
			ring.Dormant.Store(1)
		}
		switch c, sound := h.Oldest(ring.Table); {
		case !sound:
			return c, mq.Damaged(r.queue)
		case c.Table != nil:
			ring.misses = 0
			return c, nil
		case ring.misses > dormantAfter && len(o.watched) > 1:
			o.dormant = append(o.dormant, ring.Table)
			o.watched = slices.Delete(o.watched, o.cursor, o.cursor+1)
			o.cursor--
		}
	}
	if vacant && len(o.returned) > 0 { // others have taken those that were ahead of it
		return r.next(vacant)
	}
	return mq.Candidate{}, nil
}

// dueReturn returns the index of a message that was given back and whose turn it is, or -1.
func (r *Receiver) dueReturn(vacant bool) int {
	o := &r.order
	if len(o.returned) == 0 {
		return -1
	}
	if !vacant {
		return slices.IndexFunc(o.returned, func(m returnedMessage) bool { return m.Table.Index == r.table.Index })
	}
	for _, ring := range o.watched {
		if c, _ := r.hub.Oldest(ring.Table); c.Table != nil && c.Message().Epoch.Load() < o.returned[0].epoch {
			return -1
		}
	}
	return 0
}

func (r *Receiver) refresh() {
	h, o := r.hub, &r.order
	if members := h.Current(); members != o.members {
		o.members, o.watched, o.dormant = members, nil, nil
		for _, ring := range members.Rings[r.queue.Ref] {
			o.watched = append(o.watched, watchedRing{Table: ring})
		}
	}
	o.dormant = slices.DeleteFunc(o.dormant, func(ring *format.Table) bool {
		// In this order, a flag that another receiver has set again hides no message.
		woken := ring.Dormant.Load() == 0 || r.hasMessage(ring)
		if woken {
			o.watched = append(o.watched, watchedRing{Table: ring})
		}
		return woken
	})
	o.returned = o.returned[:0]
	for _, t := range o.members.Receivers[r.queue.Ref] {
		for c := range h.Returned(t) {
			o.returned = append(o.returned, returnedMessage{c, c.Message().Epoch.Load()})
		}
	}
	slices.SortFunc(o.returned, func(a, b returnedMessage) int { return cmp.Compare(a.epoch, b.epoch) })
}

func (r *Receiver) hasMessage(ring *format.Table) bool {
	c, _ := r.hub.Oldest(ring)
	return c.Table != nil
}

// hasWork reports whether an attempt is worthwhile. It also finds a message whose sender
// stopped before it woke anybody.
func (r *Receiver) hasWork() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	o := &r.order
	if r.usable() != nil {
		return true
	}
	r.refresh()
	return len(o.returned) > 0 || slices.ContainsFunc(o.watched, func(ring watchedRing) bool { return r.hasMessage(ring.Table) })
}
