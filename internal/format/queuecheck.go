package format

import "fmt"

// countProblem is empty unless the header counts more than a table has room for.
func (a *QueueArea) countProblem() string {
	queues, endpoints, chunks := a.QueuesUsed.Load(), a.EndpointsUsed.Load(), a.ChunksUsed.Load()
	if queues <= MaxQueues && endpoints <= MaxEndpoints && chunks <= MaxChunks {
		return ""
	}
	return fmt.Sprintf("the queues' header counts %d queues, %d endpoints and %d chunks", queues, endpoints, chunks)
}

// checkQueues states the invariants of the queues, by the checker's rule for what counts.
func (c *checker) checkQueues(a *QueueArea) {
	problem := a.countProblem()
	c.report(problem != "", "%s", problem)
	names := map[string]QueueRef{}
	for i := range a.Queues() {
		q := &a.Queue[i]
		w, s := q.Load(), q.Settings()
		c.report(w.State() > Live || w.State() == Live && !s.Valid() && q.Load() == w, "queue %d has the word %#x and the settings %#v", i, uint64(w), s)
		needsPeer := w.State() == Claimed || w.State() == Proposed || w.State() == Live && s.Transient
		c.report(needsPeer && c.absent(w.Peer()) && q.Load() == w, "queue %d belongs to peer %d, which is not attached", i, w.Peer())
		if other, twice := names[s.Name]; w.State() == Live {
			c.report(twice && a.Resolve(other) != nil && q.Load() == w, "two queues are named %q", s.Name)
			names[s.Name] = RefOf(i, w)
		}
	}
	for i := range a.Endpoints() {
		e := &a.Endpoint[i]
		w := e.Load()
		c.report((w.State() == Claimed || w.State() == Live) && c.absent(w.Peer()) && e.Load() == w, "endpoint %d belongs to peer %d, which is not attached", i, w.Peer())
	}
	for chunk := range a.Chunks() {
		if i, _ := a.OwnerOf(chunk); i >= 0 {
			c.report(i >= len(a.Endpoints()) || c.quiet && a.Endpoint[i].Load().State() == Unused, "chunk %d belongs to endpoint %d, which is not in use", chunk, i)
		}
	}
	for _, t := range a.Tables() {
		c.report(t.Broken, "endpoint %d lacks its cells, or has an impossible role or size", t.Index)
		c.checkTable(a, t)
	}
}

func (c *checker) checkTable(a *QueueArea, t *Table) {
	count := uint64(0)
	for i := range t.Size {
		m := t.At(i)
		w, problem := m.Load(), ""
		block, _ := c.r.BlockOf(&m.Hold)
		state := w.State()
		inLine := state == Waiting || state == Returned
		switch {
		case state == CellFree:
		case state > Released || state == Waiting && t.Role != RoleRing || (state == Leased || state == Returned) && t.Role != RoleReceiver:
			problem = "is in no state that its table allows"
		case c.quiet && !inLine:
			problem = "is in the hands of a peer, and none is attached"
		case c.quiet && a.Resolve(t.Queue) == nil:
			problem = "is in a queue that was deleted"
		case state == Waiting && (t.Place(m.Seq.Load()) != i || m.Seq.Load() < t.Head.Load()), i >= t.InUse():
			problem = "is where no receiver will find it"
		case inLine && block == 0 && m.Stamp.Load() != 0:
			problem = "names a block that it does not hold"
		}
		if problem != "" {
			c.report(m.Load() == w && t.Current(), "cell %d of endpoint %d, with the word %#x, %s", i, t.Index, uint64(w), problem)
		}
		if inLine {
			count++
			if block != 0 {
				c.messages[m.Offset()]++
			}
		}
	}
	c.report(c.quiet && t.Role == RoleRing && t.Tail.Load()-t.Head.Load() != count,
		"the ring of endpoint %d has %d messages between the positions %d and %d", t.Index, count, t.Head.Load(), t.Tail.Load())
}
