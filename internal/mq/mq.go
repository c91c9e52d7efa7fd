// Package mq is the protocol of a segment's queues: their directory, their endpoints, how a
// message moves, and what to do when a peer has died. Package queue is the policy on top
// of it, and package format has the structures.
//
// A sender has a ring of cells in each of its queues, and a receiver has a table of cells
// for the messages that it has taken. A message is in one cell at a time.
//
//	ring cell      free → writing (→ written) → waiting → taken → free
//	receiver cell  free → taking → leased → releasing (→ released) → free
//	                               leased ⇄ returned → taken → free
//
// A message is a hold on its block. If it is the only hold, the block's word says queued
// and nothing more is needed. Otherwise the block's record counts its messages.
//
// # Why a peer may stop or die anywhere
//
// A change that takes several writes begins by marking a cell of the peer's own, so that
// recovery finds it. One compare-and-swap then decides it, and leaves that cell's number
// in the word that was changed: the source's word for a move, and the record's for a count.
// Whoever wants that word next first tells the cell that it has won. So nobody waits for
// anybody, and recovery can always tell whether a change was made.
//
// Wake-ups can be lost with the peer that was to send or to answer them, so sleepers also poll.
package mq

import (
	"sync"
	"sync/atomic"

	"github.com/mcapool/mcapool/internal/format"
)

// Heap is what the queues need of the peer that they are used by.
type Heap struct {
	Meta *format.Meta
	Slot int

	// Commit backs a part of the area.
	Commit func(offset, size int) error
	// FreeIfUnheld frees a shared block that has no holder and no message.
	FreeIfUnheld func(*format.Record)
	// WakeWaiters follows a free that has made a unit dirty.
	WakeWaiters func()
}

// Area is one peer's access to the queues. Its callers keep the metadata mapped.
type Area struct {
	*format.QueueArea
	Heap

	scratch sync.Mutex // guards this peer's scratch cell
	members atomic.Pointer[Members]
}

// Members is the endpoints at some moment.
type Members struct {
	All              []*format.Table
	Rings, Receivers map[format.QueueRef][]*format.Table // without those that are broken
	Broken           []format.QueueRef                   // the queues of those

	version uint64
}

// Current returns the endpoints, and the same value until they change.
func (a *Area) Current() *Members {
	version := a.Members.Load()
	if m := a.members.Load(); m != nil && m.version == version {
		return m
	}
	m := &Members{
		All: a.Tables(), version: version,
		Rings: map[format.QueueRef][]*format.Table{}, Receivers: map[format.QueueRef][]*format.Table{},
	}
	for _, t := range m.All {
		switch {
		case t.Broken:
			m.Broken = append(m.Broken, t.Queue)
		case t.Role == format.RoleRing:
			m.Rings[t.Queue] = append(m.Rings[t.Queue], t)
		case t.Role == format.RoleReceiver:
			m.Receivers[t.Queue] = append(m.Receivers[t.Queue], t)
		}
	}
	a.members.Store(m)
	return m
}

// claim returns an element of a table that try has taken, and backs more until there is one.
// It returns -1 if the table is full.
func claim[T any](a *Area, table []T, used *format.Cell, try func(i int) bool) (int, error) {
	for i := range table {
		if uint64(i) >= used.Load() {
			if err := a.Commit(format.Extent(a.QueueArea, table[i:i+1])); err != nil {
				return 0, err
			}
			used.Raise(uint64(i + 1))
		}
		if try(i) {
			return i, nil
		}
	}
	return -1, nil
}
