package bench

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

const (
	latencyPoolSize = 256 << 20
	doomedBlocks    = 500_000
	doomedSize      = 256
)

// BenchmarkLatency times each Alloc of BenchmarkChurn's work for 0.5 s, after an
// untimed cycle, and reports p50-ns, p99.9-ns and worst-ns. They include reading
// the clock and whatever the scheduler did meanwhile; pool=clock is the same loop
// around no allocation, so it shows the floor of both.
//
// In the last two cases another process holds 500,000 blocks of 256 B, nearly half
// of the pool, and is killed with SIGKILL. The name says who recovers them:
//
//   - recovery=caller: the timed Alloc. After the death the live blocks double,
//     which cannot fit until an Alloc finds no room and recovers the dead peer.
//   - recovery=other: a third peer, which another goroutine opens right after
//     killing the second, all during the timed churn. open-ns is that Open.
func BenchmarkLatency(b *testing.B) {
	steady := func(name string, table func(*testing.B) slots) {
		runTrial(b, "pool="+name+"/recovery=none", func(b *testing.B) figures {
			return warmChurn(b, table(b)).timeAllocs(b, nil)
		})
	}
	steady("clock", func(*testing.B) slots { return noSlots{make([]byte, 1)} })
	steady("syncpool", func(*testing.B) slots { return newGoSlots(new(syncPool), liveBlocks) })
	steady("anon", func(b *testing.B) slots { return newPoolSlots(b, trialPool(b, "anon", 0), liveBlocks) })
	steady("sm", func(b *testing.B) slots { return newPoolSlots(b, trialPool(b, "sm", latencyPoolSize), liveBlocks) })
	runTrial(b, "pool=sm/recovery=caller", recoverInAlloc)
	runTrial(b, "pool=sm/recovery=other", recoverBesideAlloc)
}

// noSlots allocates nothing.
type noSlots struct{ mem []byte }

func (noSlots) vacate(int) error                  { return nil }
func (s noSlots) occupy(int, int) ([]byte, error) { return s.mem, nil }
func (s noSlots) at(int) []byte                   { return s.mem }

type timedChurn struct {
	table       slots
	fill, cycle []move
	epoch       time.Time
	times       histogram
}

func warmChurn(b *testing.B, table slots) *timedChurn {
	c := &timedChurn{table: table, epoch: time.Now()}
	c.fill, c.cycle = churnMoves()
	c.play(b, c.fill, 0)
	c.play(b, c.cycle, 0)
	c.times = histogram{}
	return c
}

// play carries out moves in the slots from first on.
func (c *timedChurn) play(b *testing.B, moves []move, first int) {
	for _, m := range moves {
		slot := first + int(m.slot)
		must(b, c.table.vacate(slot))
		began := time.Since(c.epoch) // unlike Now, it reads only the monotonic clock
		mem, err := c.table.occupy(slot, int(m.size))
		c.times.add(time.Since(c.epoch) - began)
		must(b, err)
		touch(mem)
	}
}

// timeAllocs churns for the set time, and for as long as busy, if any, is true.
func (c *timedChurn) timeAllocs(b *testing.B, busy *atomic.Bool) figures {
	length := scaledDown(500 * time.Millisecond)
	for began := time.Now(); time.Since(began) < length || busy != nil && busy.Load(); {
		c.play(b, c.cycle, 0)
	}
	return figures{"p50-ns": c.times.quantile(0.5), "p99.9-ns": c.times.quantile(0.999), "worst-ns": float64(c.times.worst)}
}

// doomedPeer opens a pool, and has a child take its share. Kill returns when the
// child is dead. In the child, doomedPeer does not return.
func doomedPeer(b *testing.B) (pool mpool.Mpool, kill func() error) {
	if testenv.Role() == "doomed" {
		pool := joinSegment(b, sm.Options{Name: flag.Arg(0), AttachOnly: true})
		for range doomedBlocks {
			_, err := pool.Alloc(doomedSize, 0)
			must(b, err)
		}
		_, err := fmt.Fprintln(os.NewFile(3, "report"))
		must(b, err)
		time.Sleep(time.Minute)
		b.Fatal("nobody killed the peer")
	}
	options := trialSegment(latencyPoolSize)
	pool = joinSegment(b, options)
	var output strings.Builder
	child, report := startAgain(b, "doomed", &output, options.Name)
	kill = func() error {
		err := child.Process.Kill()
		_ = child.Wait() // it reports the signal
		return err
	}
	// A peer that outlived the pool would leave the segment behind.
	b.Cleanup(func() { _ = kill() })
	_, err := report.Read(make([]byte, 1))
	if err := errors.Join(err, report.Close()); err != nil {
		b.Fatalf("the doomed peer: %v\n%s", errors.Join(err, kill()), &output)
	}
	return pool, kill
}

func recoverInAlloc(b *testing.B) figures {
	pool, kill := doomedPeer(b)
	table := newPoolSlots(b, pool, 2*liveBlocks)
	churn := warmChurn(b, table)
	must(b, kill())
	churn.play(b, churn.fill, liveBlocks)
	// StatsOf would recover the peer itself, so only the sum can show that Alloc did.
	live := doomedBlocks * doomedSize
	for slot := range table.blocks {
		live += len(table.at(slot))
	}
	if live <= latencyPoolSize {
		b.Fatalf("%d bytes fit in the pool without a recovery", live)
	}
	return churn.timeAllocs(b, nil)
}

func recoverBesideAlloc(b *testing.B) figures {
	pool, kill := doomedPeer(b)
	churn := warmChurn(b, newPoolSlots(b, pool, liveBlocks))
	var busy atomic.Bool
	var opening time.Duration
	done := make(chan error, 1)
	busy.Store(true)
	go func() {
		defer busy.Store(false)
		killErr := kill()
		began := time.Now()
		third, err := sm.Open(trialSegment(latencyPoolSize))
		if opening = time.Since(began); err == nil {
			err = third.Finalize()
		}
		done <- errors.Join(killErr, err)
	}()
	results := churn.timeAllocs(b, &busy)
	must(b, <-done)
	stats, err := mpool.StatsOf(pool)
	must(b, err)
	if stats.Recoveries != 1 || stats.LiveBuffers != liveBlocks {
		b.Fatalf("after recovery: %+v, want 1 recovery and %d buffers", stats, liveBlocks)
	}
	results["open-ns"] = float64(opening)
	return results
}
