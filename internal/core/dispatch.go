package core

import (
	"time"

	"github.com/mcapool/mcapool/internal/wake"
	"github.com/mcapool/mcapool/mpool"
)

// A Line is the order of the peers that have waiters. Package peer documents it.
type Line interface {
	Enter(Demand) (first bool, poll time.Duration)
	Pass(served bool)
	Leave()

	TakeTurn() bool
	EndTurn(rest time.Duration)
	HeldBack() bool
}

// Demand is what a peer's waiters want.
type Demand struct {
	Since        time.Time // when the oldest came
	Least        int       // none wants fewer bytes
	Calls, Bytes int       // in all
}

// alone is the Line of a pool that has no other peers.
type alone struct{}

func (alone) Enter(Demand) (bool, time.Duration) { return true, PollInterval }
func (alone) Pass(bool)                          {}
func (alone) Leave()                             {}
func (alone) TakeTurn() bool                     { return true }
func (alone) EndTurn(time.Duration)              {}
func (alone) HeldBack() bool                     { return false }

// Others may free and allocate all the time, and never leave enough. After so many
// wake-ups in a row that served nobody, the dispatcher pauses before each look.
const (
	maxFruitless = 16
	pause        = time.Millisecond
)

// A dispatcher is the goroutine that serves a wait list.
type dispatcher struct {
	*waitList
	listener  *wake.Listener // nil until somebody has to wait
	lastWoken time.Time
	nextPoll  time.Time
	fruitless int
	turn      turn
}

func (d *dispatcher) run() {
	if d.locked(d.firstRound) {
		return
	}
	d.listener, d.lastWoken = d.pool.Waker.Listen(), time.Now()
	defer d.listener.Close()
	for woken := false; !d.locked(func() { d.round(woken) }); {
		woken = d.sleep()
	}
}

// locked runs a round unless the pool is closing, and reports whether the wait list has ended.
func (d *dispatcher) locked(round func()) (ended bool) {
	w := &d.pool.waiting
	w.serving.Lock()
	defer w.serving.Unlock()
	if !w.closed.Load() {
		round()
	}
	d.mu.Lock()
	for w.closed.Load() && d.first() != nil {
		d.answer(d.first(), mpool.Buffer{}, ErrClosed)
	}
	if ended = d.first() == nil; ended {
		delete(w.lists, d.bubble)
	}
	d.mu.Unlock()
	if ended && d.listener != nil && !w.closed.Load() {
		d.endTurn()
		d.pool.Line.Leave()
	}
	return ended
}

// firstRound is all that it takes if the pool has room, so it tells no other peer.
func (d *dispatcher) firstRound() { d.serve(d.pool.Line.HeldBack(), nil) }

// round serves whom it can, and then wakes the peer that should look next.
func (d *dispatcher) round(woken bool) {
	line := d.pool.Line
	look := woken || !time.Now().Before(d.nextPoll)
	if look {
		d.mu.Lock()
		d.refusals = nil
		d.mu.Unlock()
	}
	oldest, demand := d.front()
	if oldest == nil {
		return
	}
	// Entering and arming come before the attempts, so that no free is missed.
	first, _ := line.Enter(demand)
	wasTurn := d.turn.waiter != nil
	d.updateTurn(oldest, first, woken)
	heldBack := line.HeldBack()
	if !heldBack {
		d.pool.allocator.Arm()
	}
	served := d.serve(heldBack || d.turn.waiter != nil, d.turn.waiter)
	if served {
		d.fruitless = 0
	} else if woken {
		d.fruitless++
	}

	if oldest, demand = d.front(); oldest == nil {
		return
	}
	if d.turn.waiter != nil && d.turn.waiter != oldest {
		d.endTurn()
		d.notify() // for those who were held back
	}
	_, poll := line.Enter(demand)
	if next := time.Now().Add(poll); look || next.Before(d.nextPoll) {
		d.nextPoll = next
	}
	if d.turn.waiter == nil && (look || served || wasTurn) {
		line.Pass(served)
	}
}

// sleep waits until the next round is due, and reports whether room may have appeared.
func (d *dispatcher) sleep() bool {
	if !d.listener.Poll(time.Until(d.nextPoll), d.lastWoken, d.changed) {
		return false
	}
	if d.fruitless >= maxFruitless && d.bubble == 0 {
		select {
		case <-time.After(pause - time.Since(d.lastWoken)):
		case <-d.changed:
		}
	}
	d.lastWoken = time.Now()
	return true
}
