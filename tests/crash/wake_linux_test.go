//go:build mcapool_steps

package crash

import (
	"testing"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/internal/step"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
)

// A waker that finds nobody asleep clears the queue's flag. Receivers may fall asleep at any of its
// steps, and another sender may send at that or a later one: each message must still wake a receiver.
func TestReceiversMayFallAsleepAtEveryStepOfAWakeUp(t *testing.T) {
	withSegment(t, unit, func(options sm.Options) {
		p := join(options)
		sender := must(queue.OpenSender(p.pool, "jobs", queue.Options{Transient: true}))
		receivers := []*queue.Receiver{
			must(queue.OpenReceiver(p.pool, "jobs", queue.Options{})),
			must(queue.OpenReceiver(p.pool, "jobs", queue.Options{})),
		}
		area := must(must(heap.AccessTo(p.pool, "queues")).Peer.Queues(false))
		q := area.Named("jobs")
		tables := area.Current().Receivers[q.Ref]

		// wakeWith calls between at each step of a wake-up, and returns how many there were.
		wakeWith := func(between func(n int)) (steps int) {
			var hook func()
			hook = func() {
				step.Hook = func() {}
				between(steps)
				steps++
				step.Hook = hook
			}
			step.Hook = hook
			defer func() { step.Hook = func() {} }()
			area.WakeReceiver(q)
			return steps
		}
		steps := wakeWith(func(int) {})
		if steps == 0 {
			failf("a wake-up has no steps")
		}
		for sleepAt := range steps {
			for sendAt := sleepAt; sendAt < steps; sendAt++ {
				armed := map[*format.Table]uint64{}
				wakeWith(func(n int) {
					for i := 0; n == sleepAt && i < len(tables); i++ {
						armed[tables[i]] = area.ArmReceiver(q, tables[i])
					}
					for i := 0; n == sendAt && i < len(tables); i++ {
						ok(sender.TrySend(mpool.Buffer{}, nil))
					}
				})
				for i, table := range tables {
					if !table.Asleep.Fired(armed[table]) {
						failf("with sleeps at step %d and sends at step %d, receiver %d sleeps on while a message waits", sleepAt, sendAt, i)
					}
					ok(must(receivers[i].TryReceive()).Ack())
				}
			}
		}
		p.finalize()
	})
}
