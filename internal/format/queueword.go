package format

import "hash/fnv"

// OwnerWord is the state of a queue or an endpoint. After the state and the peer it has
// 20 bits of version, and 32 of generation, which advances each time the entry is claimed.
type OwnerWord uint64

const (
	Unused   OwnerWord = iota
	Claimed            // the peer is building it or taking it apart
	Proposed           // a queue whose creator is looking for another of its name
	Live               // for an endpoint, the peer is its owner
	Departed           // an endpoint that has messages and no owner

	ownerVersionShift    = 12
	ownerGenerationShift = 32
)

func (w OwnerWord) State() OwnerWord { return w & stateMask }
func (w OwnerWord) Peer() int        { return int(w >> peerShift & peerMask) }

// Then returns the word that follows w.
func (w OwnerWord) Then(state OwnerWord, peer int) OwnerWord {
	generation, version := w>>ownerGenerationShift, OwnerWord(uint32(w>>ownerVersionShift+1)<<ownerVersionShift)
	if state == Claimed {
		generation++
	}
	return generation<<ownerGenerationShift | version | OwnerWord(peer)<<peerShift | state
}

// SameUse reports whether the entry has not been claimed between two words.
func (w OwnerWord) SameUse(v OwnerWord) bool { return (w^v)>>ownerGenerationShift == 0 }

func (q *Queue) Load() OwnerWord           { return OwnerWord(q.Control.Load()) }
func (q *Queue) CAS(old, w OwnerWord) bool { return q.Control.CAS(uint64(old), uint64(w)) }

func (e *Endpoint) Load() OwnerWord           { return OwnerWord(e.Control.Load()) }
func (e *Endpoint) CAS(old, w OwnerWord) bool { return e.Control.CAS(uint64(old), uint64(w)) }

// A QueueRef names one queue for ever: its generation, and in the low half its index.
type QueueRef uint64

func RefOf(index int, w OwnerWord) QueueRef {
	return QueueRef(w>>ownerGenerationShift<<ownerGenerationShift) | QueueRef(index)
}

// Resolve returns the queue, or nil if it has been deleted.
func (a *QueueArea) Resolve(ref QueueRef) *Queue {
	if queues, i := a.Queues(), int(uint32(ref)); i < len(queues) && queues[i].Is(ref) {
		return &queues[i]
	}
	return nil
}

// Is reports whether q, which once was the queue that ref names, still is.
func (q *Queue) Is(ref QueueRef) bool {
	w := q.Load()
	return w.State() == Live && w.SameUse(OwnerWord(ref))
}

// TopicHash is how a topic's senders are counted. Messages are routed by the name.
func TopicHash(name string) QueueRef {
	h := fnv.New64a()
	_, _ = h.Write([]byte(name)) // which cannot fail
	return QueueRef(h.Sum64())
}

// MessageWord has 4 bits of state, 21 for the cell that has taken the message, and 39 of version.
type MessageWord uint64

const (
	CellFree  MessageWord = iota
	Writing               // by the sender, and perhaps not yet a hold on its block
	Written               // it is one
	Waiting               // in a ring, for any receiver
	Taken                 // by another cell
	Taking                // from another cell, unless somebody else is first
	Leased                // to the table's owner
	Returned              // in a receiver's table, for any receiver
	Releasing             // ended, and perhaps still a hold on its block
	Released              // it is one no longer

	cellBits            = 21
	takerShift          = 4
	messageVersionShift = takerShift + cellBits
)

func (w MessageWord) State() MessageWord { return w % (1 << takerShift) }
func (w MessageWord) Taker() int         { return int(w >> takerShift % (1 << cellBits)) }

// As returns w in another state, and Next does so with the next version.
func (w MessageWord) As(state MessageWord) MessageWord {
	return w>>messageVersionShift<<messageVersionShift | state
}
func (w MessageWord) Next(state MessageWord) MessageWord { return w.As(state) + 1<<messageVersionShift }

func (w MessageWord) TakenBy(cell int) MessageWord {
	return w.As(Taken) | MessageWord(cell)<<takerShift
}

// A Signal is odd while somebody waits for it to change.
type Signal struct{ cell Cell }

// Arm returns the value that Fire will change.
func (s *Signal) Arm() uint64 {
	armed := s.cell.Load() | 1
	s.cell.Set(1)
	return armed
}

// Fired reports whether it has been fired since Arm.
func (s *Signal) Fired(armed uint64) bool { return s.cell.Load() != armed }

// Fire reports whether the caller must wake those who wait.
func (s *Signal) Fire() bool {
	armed := s.cell.Load()
	return armed&1 != 0 && s.cell.CAS(armed, armed+1)
}
