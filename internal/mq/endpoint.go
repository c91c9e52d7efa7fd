package mq

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/mpool"
)

var errNoEndpoint = fmt.Errorf("%w: the pool has no room for another sender or receiver: it takes %d, with %d chunks among them, of which "+
	"a receiver has %d and a sender one for each %d of its depth: close some",
	mpool.ErrNoMemory, format.MaxEndpoints, format.MaxChunks, format.ChunksFor(format.MaxLeases), format.ChunkCells)

// OpenRing gives this peer a ring of q, with a departed sender's messages if there are any.
// Topic is the endpoint of the topic that it sends for, or nil.
func (a *Area) OpenRing(q *Queue, topic *format.Table) (*format.Table, error) {
	group := 0
	if topic != nil {
		group = topic.Index + 1
	}
	return a.open(q, format.RoleRing, q.Settings.Depth, group)
}

// OpenReceiver gives this peer a table of leases, with a departed receiver's messages if there are any.
func (a *Area) OpenReceiver(q *Queue) (*format.Table, error) {
	return a.open(q, format.RoleReceiver, format.MaxLeases, 0)
}

// OpenTopic gives this peer an endpoint that has no cells.
func (a *Area) OpenTopic(name string) (*format.Table, error) {
	return a.build(format.TopicHash(name), format.RoleTopic, 0, 0)
}

func (a *Area) open(q *Queue, role, size, group int) (t *format.Table, err error) {
	if !q.Valid() || slices.Contains(a.Current().Broken, q.Ref) {
		return nil, Damaged(q)
	}
	if t = a.adopt(q.Ref, role, group); t == nil {
		t, err = a.build(q.Ref, role, size, group)
	}
	q.Changes.Advance()
	return t, err
}

// Damaged is the error for a queue whose metadata makes no sense.
func Damaged(q *Queue) error {
	return format.Damaged("queue %q makes no sense: see mpoolctl check, and delete the queue", q.Settings.Name)
}

func (a *Area) adopt(ref format.QueueRef, role, group int) *format.Table {
	for _, t := range a.Current().All {
		if w := t.Load(); t.Queue == ref && t.Role == role && !t.Broken && departed(t, w) && !a.isEmpty(t) && t.CAS(w, w.Then(format.Live, a.Slot)) {
			t.Endpoint.Group.Store(uint64(group))
			a.Members.Advance()
			return t
		}
	}
	return nil
}

func departed(t *format.Table, w format.OwnerWord) bool {
	return w.State() == format.Departed && w.SameUse(t.Word)
}

func (a *Area) build(ref format.QueueRef, role, size, group int) (*format.Table, error) {
	a.tidy()
	i, err := claim(a, a.Endpoint[:], &a.EndpointsUsed, func(i int) bool {
		w := a.Endpoint[i].Load()
		return w.State() == format.Unused && a.Endpoint[i].CAS(w, w.Then(format.Claimed, a.Slot))
	})
	if i < 0 || err != nil {
		return nil, cmp.Or(err, errNoEndpoint)
	}
	chunks := make([]int, format.ChunksFor(size))
	for position := range chunks {
		chunks[position], err = claim(a, a.Chunk[:], &a.ChunksUsed, func(chunk int) bool {
			return a.Owners[chunk].Load() == 0 && a.Owners[chunk].CAS(0, format.ChunkOwner(i, position))
		})
		if chunks[position] < 0 || err != nil {
			a.dismantle(i)
			return nil, cmp.Or(err, errNoEndpoint)
		}
	}
	e := &a.Endpoint[i]
	e.Role.Write(uint64(role))
	e.Queue.Write(uint64(ref))
	e.Size.Write(uint64(size))
	e.Group.Write(uint64(group))
	e.Tail.Write(e.Head.Load())
	e.Unsent.Write(0)
	e.Used.Write(0)
	e.Returned.Write(0)
	e.Control.Store(uint64(e.Load().Then(format.Live, a.Slot)))
	a.Members.Advance()
	return a.NewTable(i, chunks), nil
}

// dismantle frees a claimed endpoint.
func (a *Area) dismantle(i int) {
	for chunk := range a.Chunks() {
		if owner, _ := a.OwnerOf(chunk); owner == i {
			a.Owners[chunk].Store(0)
		}
	}
	a.Endpoint[i].Control.Store(uint64(a.Endpoint[i].Load().Then(format.Unused, 0)))
	a.Members.Advance()
}

// Close gives up an endpoint that has no lease. It stays for as long as it has messages.
func (a *Area) Close(t *format.Table) {
	t.Unsent.Write(0)
	t.Asleep.Fire() // so that no wake-up is spent on it
	t.Control.Store(uint64(t.Load().Then(format.Departed, 0)))
	a.tidyTable(t)
	a.WakeBacklog()
}

// tidy drops the messages of deleted queues, and frees the departed endpoints that have none.
func (a *Area) tidy() {
	for _, t := range a.Current().All {
		a.tidyTable(t)
	}
}

func (a *Area) tidyTable(t *format.Table) {
	if t.Role != format.RoleTopic && a.Resolve(t.Queue) == nil {
		_, _ = a.purge(t) // what is damaged stays, for the checker to report
	}
	if w := t.Load(); departed(t, w) && !t.Broken && a.isEmpty(t) && t.CAS(w, w.Then(format.Claimed, a.Slot)) {
		a.dismantle(t.Index)
	}
}

func (a *Area) isEmpty(t *format.Table) bool {
	for i := range t.InUse() {
		if a.Settle(t.ID(i)).State() != format.CellFree {
			return false
		}
	}
	return true
}
