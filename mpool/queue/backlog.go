package queue

import (
	"slices"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/mq"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys"
)

// The backlog is the waiting messages of all queues, with the buffers from Sender.Alloc that
// have not been sent. One counter for it would be a cache line that every Send writes. So
// a sender adds up the endpoints' own figures, and then allows itself a part of what is
// left without looking again.

// An account is a sender's part of the backlog.
type account struct {
	allowance int
	version   uint64 // of the members among whom that was divided
	unsent    []raw.Buffer
	charged   int // for those, and for allocations in progress
	pruning   bool

	// Scratch space for Sender.backlog: what topics have sent to each queue, and the most for each topic's hash.
	queues, topics map[format.QueueRef]int
}

// blockSize is what a buffer takes of the pool.
func blockSize(size int) int {
	if size == 0 || size > format.MaxClassSize {
		return sys.RoundUp(size, format.UnitSize)
	}
	return format.ClassOf(size).Size()
}

// charge is what a message counts for: its block, which alignment may have made much larger than
// the buffer. One with a record counts for at least a record's part of the pool, so that the
// backlog leaves records too.
func (h *hub) charge(b raw.Buffer, shared bool) int {
	size := max(blockSize(b.Size), format.BlockWord(b.Word).Class().Size())
	if shared {
		return max(size, h.Meta.Size()/h.Meta.RecordLimit())
	}
	return size
}

func (a *account) add(t *format.Table, charge int) {
	a.charged += charge
	t.Unsent.Write(uint64(a.charged))
}

func (a *account) spend(charge int) { a.allowance = max(a.allowance-charge, 0) }

func (a *account) has(buffer raw.Buffer) bool { return slices.Contains(a.unsent, buffer) }

// forget ends the charge for a buffer, if it has one.
func (a *account) forget(t *format.Table, buffer raw.Buffer) {
	if i, last := slices.Index(a.unsent, buffer), len(a.unsent)-1; i >= 0 {
		a.unsent[i], a.unsent = a.unsent[last], a.unsent[:last]
		a.add(t, -blockSize(buffer.Size))
	}
}

// keepPruning runs while there are unsent buffers, since Free does not tell a sender of one.
func (s *Sender) keepPruning() {
	for again := true; again; {
		proc.Sleep(pollInterval)
		s.mu.Lock()
		if !s.closed.Load() {
			s.prune()
		}
		again = !s.closed.Load() && len(s.account.unsent) > 0
		s.account.pruning = again
		s.mu.Unlock()
	}
}

// prune forgets the unsent buffers whose holds have ended, and reports whether there were any.
func (s *Sender) prune() bool {
	before := s.account.charged
	s.account.unsent = slices.DeleteFunc(s.account.unsent, func(b raw.Buffer) bool {
		_, ended := s.hub.Verify(b)
		if ended != nil {
			s.account.add(s.table, -blockSize(b.Size))
		}
		return ended != nil
	})
	if s.account.charged == before {
		return false
	}
	s.hub.WakeBacklog()
	return true
}

// admit makes room in the backlog for a message, or for a buffer that is to become one.
func (s *Sender) admit(charge int, unsent bool) obstacle {
	h := s.hub
	if version := h.Members.Load(); version != s.account.version {
		s.account.allowance, s.account.version = 0, version
	}
	if charge <= s.account.allowance || len(s.outlets) == 0 {
		s.account.spend(charge)
		return obstacle{}
	}
	limit := h.Peer.Backlog()
	for s.account.allowance = 0; ; {
		members := h.Current()
		total, senders := s.backlog(members)
		if room := limit - total - charge; room >= 0 {
			s.account.allowance = min(room/2, limit/8) / max(senders, 1)
			return obstacle{}
		}
		if s.prune() {
			continue
		}
		// Of a topic's queues, the one that is furthest behind drops or holds it up.
		worst, oldest := s.longestQueue(members)
		switch {
		case worst == nil && (!unsent || !s.anyUnsent(members)): // an empty queue always takes one
			return obstacle{}
		case worst == nil && s.account.charged == 0 && total+charge <= limit+limit/4:
			// The sender that has that one may be stopped. But one for each sender could fill the pool.
			return obstacle{}
		case worst == nil:
			return obstacle{atBacklog, s.outlets[0].queue, &h.Room}
		case !worst.DropOldest:
			return obstacle{atBacklog, worst, &h.Room}
		}
		h.Drop(oldest)
	}
}

// anyUnsent reports whether any sender has allocated a buffer for one of the outlets' queues.
func (s *Sender) anyUnsent(members *mq.Members) bool {
	return slices.ContainsFunc(members.All, func(t *format.Table) bool {
		return t.Unsent.Load() != 0 && slices.ContainsFunc(s.outlets, func(out outlet) bool { return sendsTo(t, out.queue) })
	})
}

// backlog sums it over all endpoints. A topic's message may wait in many queues, so only the longest of them counts.
func (s *Sender) backlog(members *mq.Members) (total, senders int) {
	if s.account.queues == nil {
		s.account.queues, s.account.topics = map[format.QueueRef]int{}, map[format.QueueRef]int{}
	}
	queues, topics := s.account.queues, s.account.topics
	clear(queues)
	clear(topics)
	for _, t := range members.All {
		bytes, _ := s.hub.Backlog(t)
		if _, owned := t.Owner(); owned && t.Role != format.RoleReceiver && t.Group == 0 {
			total += int(min(t.Unsent.Load(), format.MaxRegion))
			senders++
		}
		if t.Group == 0 {
			total += bytes
		} else if bytes > 0 {
			queues[t.Queue] += bytes
		}
	}
	for ref, bytes := range queues {
		if q := s.hub.Resolve(ref); q != nil {
			topic := format.TopicHash(q.Topic.String())
			total += max(bytes-topics[topic], 0)
			topics[topic] = max(topics[topic], bytes)
		}
	}
	return total, senders
}

// longestQueue returns the outlets' queue in which most waits, and the message to drop from it:
// this sender's oldest, or if it has none, another's. It returns nil if all are empty.
func (s *Sender) longestQueue(members *mq.Members) (longest *mq.Queue, victim mq.Candidate) {
	h, most := s.hub, -1
	for _, out := range s.outlets {
		sum := 0
		first, _ := h.Oldest(out.ring)
		for _, tables := range [...][]*format.Table{members.Rings[out.queue.Ref], members.Receivers[out.queue.Ref]} {
			for _, t := range tables {
				bytes, oldest := h.Backlog(t)
				if sum += bytes; first.Table == nil {
					first = oldest
				}
			}
		}
		if first.Table != nil && sum > most {
			longest, victim, most = out.queue, first, sum
		}
	}
	return longest, victim
}
