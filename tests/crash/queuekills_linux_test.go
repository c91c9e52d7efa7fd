package crash

import (
	"math/rand/v2"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
)

// busyQueues are shallow, so that their rings wrap round and fill.
var busyQueues = []queue.Options{
	{Depth: 8},
	{Depth: 16, Topic: topicName},
	{Depth: 3, Topic: topicName, DropOldest: true},
	{Depth: 8, MaxDeliveries: 1},
	{Depth: 5, MaxDeliveries: 2},
}

func TestSendersAndReceiversMayBeKilledAtRandom(t *testing.T) {
	const witnessLife = 1
	c := newCrew(t)
	log, file := newLog[ledger]()
	c.files = append(c.files, file)
	witness := newClerk(c.witness, log, witnessLife, busyQueues)

	var lives [workers]int32
	var sent, drops int64
	life := int32(witnessLife)
	c.command = func(i int) *exec.Cmd {
		if life == witnessLife {
			for q := range busyQueues {
				witness.closeSender(witness.openSender(q))
			}
		}
		life++
		lives[i] = life
		return queueWorkerCommand(loggedWorkerOrders{workerOrders{c.options, i, c.random.Uint64()}, life})
	}
	c.beforeKill = func(i int) { log.doom(lives[i]) }
	checks := c.killAtRandom(t, func() {
		for q, o := range busyQueues {
			dropped := witness.settle(q, int64(life))
			if drops += dropped; dropped != 0 && !o.DropOldest && o.MaxDeliveries == 0 {
				failf("queue %d, which is to lose nothing, dropped %d messages", q, dropped)
			}
		}
		if left := must(queue.List(witness.pool)); len(left) != len(busyQueues) {
			failf("a transient queue has outlived its creator: %+v", left)
		}
		witness.deleteAll()
		sent += log.used.Load()
		life = witnessLife
		log.reset()
		clear(witness.latest)
	})
	t.Logf("%d kills, %d stops, %d checks, %d calls of Send, %d redeliveries, %d drops", *kills, c.stops, checks, sent, log.redeliveries.Load(), drops)
	if log.redeliveries.Load() == 0 || drops == 0 {
		t.Error("the workers exchanged too little to show anything")
	}
	unmapLog(log)
}

type loggedWorkerOrders struct {
	workerOrders
	Life int32
}

// The first worker sends, the last receives, and the one between does both.
var queueWorkerCommand = role("queue worker", func(orders loggedWorkerOrders) {
	counts, _ := mapBoard(boardFD)
	log := mapLog[ledger](logFD)
	for round := uint64(0); ; round++ {
		pool := must(sm.Open(orders.Options))
		var running sync.WaitGroup
		var hands [workerHands]*queueWorker
		for i := range hands {
			w := &queueWorker{newClerk(&peer{pool: pool}, log, orders.Life, busyQueues), rand.New(rand.NewPCG(orders.Seed, round*workerHands+uint64(i)))}
			hands[i] = w
			act := w.produce
			if orders.Index*workerHands+i >= workers*workerHands/2 {
				act = w.consume
			}
			running.Go(func() {
				for range w.random.IntN(2000) {
					w.patience = time.Duration(w.random.IntN(8)/7) * 200 * time.Microsecond
					act()
					w.free(w.holds...)
					counts.calls[orders.Index][i].Add(1)
				}
			})
		}
		running.Wait()
		hands[0].closeAll()
		hands[1].abandon(func() { granted(pool.Finalize(), mpool.ErrLeak) })
	}
})

type queueWorker struct {
	*clerk
	random *rand.Rand
}

func (w *queueWorker) anySender() *sender {
	if len(w.senders) == 0 {
		w.openTopic()
		for q := range w.queues {
			w.openSender(q)
		}
	}
	return w.senders[w.random.IntN(len(w.senders))]
}

func (w *queueWorker) produce() {
	action := w.random.IntN(200)
	switch {
	case action == 0:
		w.closeAll()
		return
	case action == 1:
		w.useTransient()
		return
	case action < 20:
		w.send(w.anySender(), nil)
		return
	}
	h := w.alloc(randomSize(w.random, 16))
	if h != nil && action < 60 { // the block is in two messages
		w.send(w.anySender(), w.receive(w.share(h)))
	}
	w.send(w.anySender(), h)
}

// useTransient leaves a message in a queue that ends with its sender.
func (w *queueWorker) useTransient() {
	s := must(queue.OpenSender(w.pool, queueName(maxQueues+w.random.Int()/2), queue.Options{Transient: true}))
	if h := w.alloc(64); h != nil && granted(s.TrySend(h.Buffer, nil), queue.ErrFull) {
		w.forget(h)
	}
	ok(s.Close())
}

func (w *queueWorker) consume() {
	if len(w.receivers) == 0 {
		for q := range w.queues {
			w.openReceiver(q)
		}
	}
	r, action := w.receivers[w.random.IntN(len(w.receivers))], w.random.IntN(200)
	if action == 0 {
		w.closeReceiver(r)
		w.openReceiver(r.queue)
		return
	}
	if len(r.has) < 4 {
		w.take(r)
	}
	if len(r.has) == 0 || action < 40 {
		return
	}
	switch d := r.has[w.random.IntN(len(r.has))]; {
	case action < 70:
		w.nack(d)
	case action < 80:
		w.detach(d) // Free is not Ack
	case action < 100:
		w.send(w.anySender(), w.detach(d))
		w.free(w.holds...)
		w.ack(d)
	case action < 110 && d.hold != nil:
		w.receive(w.share(d.hold))
	default:
		w.ack(d)
	}
}
