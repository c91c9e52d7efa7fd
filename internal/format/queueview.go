package format

import (
	"cmp"
	"slices"
	"time"
)

// Settings is what a queue's creator chose.
type Settings struct {
	Name, Topic           string
	Depth, MaxDeliveries  int
	DropOldest, Transient bool
}

// Settings is to be trusted only if q has been live since before the call.
func (q *Queue) Settings() Settings {
	flags := q.Flags.Load()
	return Settings{
		Name: q.Name.String(), Topic: q.Topic.String(), Depth: int(q.Depth.Load()), MaxDeliveries: int(q.Limit.Load()),
		DropOldest: flags&DropOldest != 0, Transient: flags&Transient != 0,
	}
}

// Valid reports whether a creator could have chosen s.
func (s Settings) Valid() bool {
	return s.Name != "" && s.Depth > 0 && s.Depth <= MaxDepth && uint(s.MaxDeliveries) <= MaxDeliveries
}

// QueueUsage is what a queue holds.
type QueueUsage struct {
	Settings
	Waiting, Unacknowledged Tally
	Oldest                  time.Duration // of those that wait
	Senders, Receivers      int
	Drops, Redeliveries     int64
}

// Outlasts reports whether the queue keeps its segment when that has no peer.
func (u QueueUsage) Outlasts() bool {
	return !u.Transient && (u.Topic != "" || u.Waiting.Buffers+u.Unacknowledged.Buffers > 0)
}

// Usage returns the queues in the order of their names, as they will be once the peers
// that are not alive have been recovered. A nil area has none.
func (a *QueueArea) Usage(alive func(peer int) bool) []QueueUsage {
	if a == nil {
		return nil
	}
	tables, topics := map[QueueRef][]*Table{}, map[QueueRef]int{}
	for _, t := range a.Tables() {
		if peer, owned := t.Owner(); t.Role != RoleTopic {
			tables[t.Queue] = append(tables[t.Queue], t)
		} else if owned && alive(peer) {
			topics[t.Queue]++
		}
	}
	var all []QueueUsage
	for i := range a.Queues() {
		q := &a.Queue[i]
		w := q.Load()
		u := QueueUsage{Settings: q.Settings(), Drops: int64(q.Drops.Load()), Redeliveries: int64(q.Redeliveries.Load())}
		if w.State() != Live || q.Load() != w || u.Transient && !alive(w.Peer()) {
			continue
		}
		u.Senders = topics[TopicHash(u.Topic)]
		for _, t := range tables[RefOf(i, w)] {
			peer, owned := t.Owner()
			u.add(t, owned && alive(peer))
		}
		all = append(all, u)
	}
	slices.SortFunc(all, func(a, b QueueUsage) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

func (u *QueueUsage) add(t *Table, living bool) {
	if living && t.Role == RoleReceiver {
		u.Receivers++
	} else if living && t.Group == 0 {
		u.Senders++
	}
	now := UnixMilli()
	for i := range t.InUse() {
		m := t.At(i)
		switch w := m.Load(); {
		case w.State() == Leased && living:
			u.Unacknowledged.Add(m.Size())
		case w.State() == Waiting || w.State() == Returned || w.State() == Leased || w.State() == Taken && t.area.isTaking(w.Taker()):
			u.Waiting.Add(m.Size())
			const unused = 64 - DeliveryShift
			u.Oldest = max(u.Oldest, time.Duration((now-int64(m.History.Load()))<<unused>>unused)*time.Millisecond)
		}
	}
}

func (a *QueueArea) isTaking(cell int) bool {
	m := a.Linked(cell)
	return m != nil && m.Load().State() == Taking
}
