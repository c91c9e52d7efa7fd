package crash

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

// The workers change the busy names, and List must always find the steady ones between them.
const busyNames, steadyNames = 24, 16

func TestPeersThatUseNamesMayBeKilledAtRandom(t *testing.T) {
	const witnessLife = 1
	c := newCrew(t)
	log, file := newLog[history]()
	c.files, c.auditEvery = append(c.files, file), 25
	witness := newKeeper(c.witness, log, witnessLife)
	witness.fixSeed()

	var lives [workers]int32
	var calls int64
	life, cutOff := int32(witnessLife), 0
	c.command = func(i int) *exec.Cmd {
		for n := 0; life == witnessLife && n < steadyNames; n++ {
			witness.putNew(64, busyNames+n)
		}
		life++
		lives[i] = life
		return nameWorkerCommand(loggedWorkerOrders{workerOrders{c.options, i, c.random.Uint64()}, life})
	}
	c.afterKill = func(i int) { log.noteDeath(lives[i]) }
	checks := c.killAtRandom(t, func() {
		witness.readAll(busyNames + steadyNames)
		cutOff += log.verify()
		witness.deleteAll()
		calls += log.used.Load()
		life = witnessLife
		log.reset()
	})
	t.Logf("%d kills, %d stops, %d checks, %d calls, of which %d were cut off", *kills, c.stops, checks, calls, cutOff)
	if cutOff == 0 {
		t.Error("no kill came during a call")
	}
	unmapLog(log)
}

var nameWorkerCommand = role("name worker", func(orders loggedWorkerOrders) {
	counts, _ := mapBoard(boardFD)
	log := mapLog[history](logFD)
	for round := uint64(0); ; round++ {
		pool := must(sm.Open(orders.Options))
		var running sync.WaitGroup
		for i := range workerHands {
			k, random := newKeeper(&peer{pool: pool}, log, orders.Life), rand.New(rand.NewPCG(orders.Seed, round*workerHands+uint64(i)))
			running.Go(func() {
				for range random.IntN(2000) {
					k.act(random)
					counts.calls[orders.Index][i].Add(1)
				}
			})
		}
		running.Wait()
		granted(pool.Finalize(), mpool.ErrLeak)
	}
})

func (k *keeper) act(random *rand.Rand) {
	n := random.IntN(1 + random.IntN(busyNames)) // the neighbours most of all
	fresh := func() *hold { return k.alloc(randomSize(random, 12)) }
	switch action := random.IntN(100); {
	case action < 4 || k.history.full():
		listed := k.list()
		for n := range steadyNames {
			if listed[nameOf(busyNames+n)] == 0 {
				failf("List left out name %d, which nobody has changed", busyNames+n)
			}
		}
	case action < 25:
		if h := fresh(); h != nil {
			k.put(n, h)
		}
	case action < 35 && len(k.holds) > 0: // the block may have several names
		k.put(n, k.holds[0])
	case action < 55:
		k.remove(n)
	case action < 70:
		k.getOrLoad(n, 200*time.Microsecond, fresh) // the loader may be stopped
	case action < 73:
		k.getOrLoad(n, 200*time.Microsecond, func() *hold { return nil })
	default:
		k.get(n)
	}
	for len(k.holds) > random.IntN(4) {
		k.free(k.holds[0])
	}
}

// A loader says when it waits, when it loads, and what it got. Its load ends when it is sent a line.
var loaderCommand = role("loader", func(options sm.Options) {
	log, _ := newLog[history]()
	k := newKeeper(join(options), log, 1)
	fmt.Println("calling")
	h := k.getOrLoad(subject, hangLimit, func() *hold {
		h := k.alloc(unit)
		fmt.Println("loading")
		must(fmt.Scanln())
		return h
	})
	fmt.Println(h.tag)
	k.free(h)
	k.finalize()
})

func TestOneWaiterTakesOverFromAKilledLoader(t *testing.T) {
	withSegment(t, 4*unit, func(options sm.Options) {
		type line struct {
			from *process
			text string
		}
		lines, witness := make(chan line, 16), join(options)
		expect := func(text string) *process {
			l := <-lines
			if l.text != text {
				failf("a loader said %q, and not %q", l.text, text)
			}
			return l.from
		}
		launch := func() {
			p := start(loaderCommand(options))
			t.Cleanup(p.discard)
			go func() {
				for p.stdout.Scan() {
					lines <- line{p, p.stdout.Text()}
				}
			}()
			expect("calling")
		}
		launch()
		loader := expect("loading")
		loader.signal(syscall.SIGSTOP)
		for range 3 {
			launch()
		}
		for waiters := witness.nameArea().Waiters[:]; waiters[0].Load() != 0b11100; { // by their slots
			time.Sleep(time.Millisecond)
		}
		for range 2 { // the first to take over dies too
			loader.kill()
			loader = expect("loading")
		}
		must(fmt.Fprintln(loader.stdin))
		first := <-lines
		other := expect(first.text)
		first.from.finish()
		other.finish()

		log, file := newLog[history]()
		k := newKeeper(witness, log, 1)
		if tag := fmt.Sprint(k.get(subject).tag); tag != first.text {
			failf("the loaders got %s, and %s is stored", first.text, tag)
		}
		k.deleteAll()
		witness.audit(options, 0)
		witness.finalize()
		unmapLog(log)
		ok(file.Close())
	})
}
