package core

import (
	"time"

	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/mpool"
)

// Smaller requests may take each piece of room as it is freed, so that a large one never
// finds enough. The oldest waiter among all peers therefore gets a turn, in which no other
// call of AllocContext is served.
//
// Those who are held back may be the very ones that would free something, or the room may
// never come. So a turn ends when nothing is freed for a while, or at a limit, and a longer rest
// follows. Each of a waiter's turns may be twice as long as its last, for buffers that
// are held for long.

const (
	turnDelay    = PollInterval // before a waiter's first turn
	firstQuiet   = PollInterval // a first turn ends after so long without a free
	maxDoublings = 6
	quietsInTurn = 8 // the limit, since Alloc and Free can go on making wake-ups for ever
	restPerTurn  = 3
	turnsInFront = 3 // after so many in vain, a waiter lets those behind it have theirs
)

// turn is a dispatcher's turn in progress.
type turn struct {
	waiter          *waiter // nil between turns
	began, lastFree time.Time
}

// rest is the time after a turn in vain, in which no other begins. It outlasts the wait list,
// or a caller that gives up and comes again would have one turn after another.
type rest struct {
	clock proc.Bubble
	until time.Time
}

// updateTurn begins, renews or ends the turn of the wait list's oldest waiter. First says
// whether that is the oldest of all peers', and woken whether something was freed.
func (d *dispatcher) updateTurn(oldest *waiter, first, woken bool) {
	t, now := &d.turn, time.Now()
	if t.waiter != oldest || !first {
		d.endTurn()
	}
	if t.waiter == nil {
		rest := d.pool.waiting.rest
		resting := rest.clock == d.bubble && now.Before(rest.until)
		if first && woken && now.Sub(oldest.arrived) >= turnDelay && !resting && d.pool.Line.TakeTurn() {
			t.waiter, t.began, t.lastFree = oldest, now, now
			d.pool.waiting.turns.Add(1)
		}
		return
	}
	if woken {
		t.lastFree = now
	}
	quiet := firstQuiet << min(oldest.turns, maxDoublings)
	if now.Sub(t.lastFree) < quiet && now.Sub(t.began) < quietsInTurn*quiet && d.pool.Line.TakeTurn() {
		return
	}
	d.endTurn()
	d.mu.Lock()
	defer d.mu.Unlock()
	if oldest.turns++; oldest.turns >= turnsInFront && oldest.place != nil {
		d.requeue(oldest)
	}
}

// endTurn ends the turn if there is one.
func (d *dispatcher) endTurn() {
	w := d.turn.waiter
	if w == nil {
		return
	}
	var length time.Duration
	if served := w.buffer != (mpool.Buffer{}); !served {
		length = restPerTurn * time.Since(d.turn.began)
	}
	d.turn, d.pool.waiting.rest = turn{}, rest{d.bubble, time.Now().Add(length)}
	d.pool.waiting.turns.Add(-1)
	d.pool.Line.EndTurn(length)
}
