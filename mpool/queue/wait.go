package queue

import (
	"context"
	"fmt"
	"time"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/mq"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/sys"
)

// An obstacle is why a call must wait. The zero value is none.
type obstacle struct {
	kind   obstacleKind
	queue  *mq.Queue
	signal *format.Signal // that is fired when it may have gone
}

type obstacleKind int

const (
	noMessage obstacleKind = iota + 1
	noLease
	atDepth
	atBacklog
	noRecord
)

// wait is how the tools show an obstacle.
func (o obstacle) wait() format.WaitWord {
	switch o.kind {
	case noMessage:
		return format.QueueWait(format.ForMessage, o.queue.Ref)
	case noLease:
		return format.QueueWait(format.ForAck, o.queue.Ref)
	default:
		return format.QueueWait(format.ForQueueRoom, o.queue.Ref)
	}
}

// explain words an obstacle.
func (h *hub) explain(o obstacle) error {
	if o.kind == noMessage {
		return ErrEmpty
	}
	err := &fullError{kind: o.kind, queue: o.queue, backlog: h.Peer.Backlog()}
	if o.kind == noRecord {
		err.remedy = h.Peer.RecordRemedy()
	}
	return err
}

// A fullError is worded only when it is read, since a caller may poll.
type fullError struct {
	kind    obstacleKind
	queue   *mq.Queue
	backlog int
	remedy  string // for noRecord
}

func (e *fullError) Unwrap() error { return ErrFull }

func (e *fullError) Error() string {
	switch name := e.queue.Settings.Name; e.kind {
	case noLease:
		return fmt.Sprintf("%v: this receiver of queue %q has %d messages that it has not acknowledged: Ack or Nack some", ErrFull, name, MaxUnacknowledged)
	case atDepth:
		return fmt.Sprintf("%v: queue %q has its depth of %d messages from this sender: see that it has a receiver, or delete it", ErrFull, name, e.queue.Settings.Depth)
	case atBacklog:
		return fmt.Sprintf("%v: queue %q takes no more while the waiting messages and unsent buffers of all queues are at their limit of %s: see mpoolctl queues, or raise sm.backlog",
			ErrFull, name, quantity.Bytes(e.backlog))
	default:
		return fmt.Sprintf("%v: a message for queue %q needs a share record, and all are in use: %s", ErrFull, name, e.remedy)
	}
}

// A gate lets one goroutine of an end wait in the pool. The others stand in line for it.
type gate chan struct{}

// enter asks for ctx.Done only if it must wait, since that may be costly.
func (g gate) enter(ctx context.Context) bool {
	select {
	case g <- struct{}{}:
		return true
	default:
	}
	select {
	case g <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

// spinTime is a little more than it takes to wake another process, so that a request can be answered meanwhile.
const spinTime = 100 * time.Microsecond

// await repeats an attempt that has met o, until it meets no obstacle or ctx ends. Ready,
// which may be nil, tells a poll whether another attempt is worthwhile.
func (e *end) await(ctx context.Context, g gate, o obstacle, attempt func() (obstacle, error), ready func() bool) error {
	h := e.hub
	if !g.enter(ctx) {
		return h.gaveUp(ctx, o)
	}
	defer func() { <-g }()
	err := h.enter()
	if err != nil {
		return err
	}
	defer h.exit()
	var began time.Time
	if o, err = e.spin(ctx, &began, attempt); o.kind == 0 {
		return err
	}
	var noted format.WaitWord
	defer func() {
		h.Peer.ChangeWait(noted, 0)
		e.skipSpin.Store(proc.Now().Sub(began) > 2*spinTime)
	}()
	for o.kind != 0 {
		if ctx.Err() != nil {
			return h.gaveUp(ctx, o)
		}
		s, armedFor := &sleeper{end: e, signal: o.signal, armed: e.arm(o)}, o
		if o.kind == noMessage {
			s.ready = ready
		}
		if o, err = attempt(); o != armedFor {
			e.disarm(armedFor, true)
			continue
		}
		h.Peer.ChangeWait(noted, o.wait())
		noted = o.wait()
		h.sleep(ctx, s)
		e.disarm(armedFor, false)
		o, err = attempt()
	}
	return err
}

func (h *hub) gaveUp(ctx context.Context, o obstacle) error {
	if o.kind == noMessage {
		return ctx.Err()
	}
	return fmt.Errorf("%w while waiting: %w", ctx.Err(), h.explain(o))
}

// spin repeats an attempt for spinTime, unless that is unlikely to help. If it fails, it has set began.
func (e *end) spin(ctx context.Context, began *time.Time, attempt func() (obstacle, error)) (o obstacle, err error) {
	const round = 64
	for tries := 1; ; tries++ {
		if o, err = attempt(); o.kind == 0 {
			return o, err
		}
		spins := !e.skipSpin.Load() && o.kind != noRecord
		// A sender pauses at once: taking each cell as it is vacated would slow the receiver down.
		if tries%round != 0 && spins && o.kind == noMessage {
			continue
		}
		now := proc.Now()
		if began.IsZero() {
			*began = now
		}
		if !spins || now.Sub(*began).Abs() > spinTime || ctx.Err() != nil {
			return o, nil
		}
		// The other side may be waiting for this processor.
		proc.Yield()
		sys.Yield()
	}
}

func (e *end) arm(o obstacle) uint64 {
	switch o.kind {
	case noMessage:
		return e.hub.ArmReceiver(o.queue, e.table)
	case atBacklog, noRecord:
		return e.hub.ArmBacklog()
	default:
		return o.signal.Arm()
	}
}

// disarm keeps a sender's one wake-up from going to a receiver that no longer waits. If that
// has just happened, and the receiver has not slept, it passes the wake-up on.
func (e *end) disarm(o obstacle, unused bool) {
	if o.kind == noMessage && !e.closed.Load() && !o.signal.Fire() && unused {
		e.hub.WakeReceiver(o.queue)
	}
}
