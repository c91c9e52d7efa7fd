package mq

import (
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/wake"
)

// A sleeper arms a signal, looks once more, and sleeps on its peer's futex. Whoever fires
// the signal wakes that peer, which sees by the signals which of its goroutines are meant.

// Futex returns the word that a peer's sleepers share.
func (a *Area) Futex(peer int) *format.Cell { return &a.Meta.Header.Slots[peer].QueueWake }

// wake wakes an endpoint's owner, and reports whether it was asleep.
func (a *Area) wake(t *format.Table) bool {
	if !t.Asleep.Fire() {
		return false
	}
	peer, owned := t.Owner()
	if owned {
		wake.Peer(a.Futex(peer))
	}
	return owned
}

func (a *Area) wakeAll(tables []*format.Table) {
	for _, t := range tables {
		a.wake(t)
	}
}

// ArmReceiver asks for a wake-up when q has a message.
func (a *Area) ArmReceiver(q *Queue, t *format.Table) uint64 {
	armed := t.Asleep.Arm()
	q.Sleeping.Store(1)
	return armed
}

// WakeReceiver wakes one receiver, since one message needs no more.
func (a *Area) WakeReceiver(q *Queue) {
	for _, t := range a.Current().Receivers[q.Ref] {
		if a.wake(t) {
			return
		}
	}
	q.Sleeping.Store(0)
	// Senders now pass over those who fell asleep meanwhile, so each of them must look again.
	a.wakeAll(a.Current().Receivers[q.Ref])
}

// ArmBacklog asks for a wake-up when the backlog of any queue has become less.
func (a *Area) ArmBacklog() uint64 {
	armed := a.Room.Arm()
	format.Bitmap(a.RoomPeers[:]).Set(a.Slot)
	return armed
}

// WakeBacklog wakes all who have called ArmBacklog.
func (a *Area) WakeBacklog() {
	if !a.Room.Fire() {
		return
	}
	peers := format.Bitmap(a.RoomPeers[:])
	for peer := peers.NextSet(0, format.MaxPeers); peer < format.MaxPeers; peer = peers.NextSet(peer+1, format.MaxPeers) {
		peers.Clear(peer)
		wake.Peer(a.Futex(peer))
	}
}
