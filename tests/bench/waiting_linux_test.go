package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/plugin"
	"github.com/mcapool/mcapool/mpool/sm"
)

// BenchmarkWaiting measures AllocContext in a pool that is full.
func BenchmarkWaiting(b *testing.B) {
	for _, c := range []struct {
		pool  string
		peers int
	}{{"anon", 1}, {"direct", 1}, {"debug", 1}, {"plugin", 1}, {"sm", 1}, {"sm", 256}} {
		runFreshTrial(b, fmt.Sprintf("case=crowd/pool=%s/peers=%d", c.pool, c.peers), func(b *testing.B) figures {
			return crowd(b, waitingPeers(b, c.pool, c.peers, crowdedPool))
		})
	}
	for _, c := range [][2]string{{"anon", "here"}, {"sm", "here"}, {"sm", "process"}} {
		runTrial(b, fmt.Sprintf("case=large/pool=%s/from=%s", c[0], c[1]), func(b *testing.B) figures {
			return largeAmongSmall(b, waitingPeers(b, c[0], 1, 64<<20)[0], c[1] == "process")
		})
	}
	for _, allocator := range []base.Allocator{base.Bucket, base.Direct} {
		runTrial(b, fmt.Sprint("case=slow/allocator=", allocator), func(b *testing.B) figures { return slowRefusals(b, allocator) })
	}
}

// waitingPeers opens a pool, and joins it so many times in all.
func waitingPeers(b *testing.B, kind string, peers, size int) (all []mpool.Mpool) {
	for range peers {
		var pool mpool.Mpool
		var err error
		switch kind {
		case "anon":
			pool, err = anon.Open(anon.Options{Size: size})
		case "direct":
			pool, err = anon.Open(anon.Options{Size: size, Pool: base.Options{Allocator: base.Direct}})
		case "debug":
			pool, err = anon.Open(anon.Options{Size: size, Pool: base.Options{Debug: true}})
		case "plugin":
			path, buildErr := memfdPlugin()
			must(b, buildErr)
			pool, err = plugin.Open(plugin.Options{Path: path, Size: size})
		case "sm":
			pool, err = sm.Open(trialSegment(size))
		}
		all = append(all, opened(b, pool, err).pool)
	}
	return all
}

// processorTime is what all threads of this process have used.
func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

const (
	crowdedPool  = 1 << 20
	crowdedBlock = 60_000 // with debug mode's guard it still fits a unit
)

// crowd has 10,000 goroutines wait while nothing is freed, and then passes one block from each to
// the next. It compares the cost of such a free with that among ten waiters.
func crowd(b *testing.B, peers []mpool.Mpool) figures {
	var full []mpool.Buffer
	for {
		block, err := peers[0].Alloc(crowdedBlock, 0)
		if refused(b, err) {
			break
		}
		full = append(full, block)
	}
	defer freeBlocks(b, peers[0], full[1:])
	ctx, cancel := context.WithCancel(b.Context())
	var waiters sync.WaitGroup
	defer waiters.Wait()
	defer cancel()

	type grant struct {
		pool  mpool.Mpool
		block mpool.Buffer
	}
	held, granted, started := grant{peers[0], full[0]}, make(chan grant), 0
	join := func(total int) {
		for ; started < total; started++ {
			pool := peers[started%len(peers)]
			waiters.Go(func() {
				for {
					block, err := mpool.AllocContext(ctx, pool, crowdedBlock, 0)
					if err != nil {
						return
					}
					select {
					case granted <- grant{pool, block}:
					case <-ctx.Done():
						_ = pool.Free(block) // Finalize reports a leak
					}
				}
			})
		}
		time.Sleep(scaledDown(time.Second))
	}
	costOfAFree := func() float64 {
		frees, before := scaledDown(1000), processorTime(b)
		for range frees {
			must(b, held.pool.Free(held.block))
			held = <-granted
		}
		return float64(processorTime(b)-before) / float64(frees)
	}

	join(10)
	few := costOfAFree()
	join(scaledDown(10_000))
	began, before := time.Now(), processorTime(b)
	time.Sleep(scaledDown(4 * time.Second))
	idle := float64(processorTime(b)-before) / float64(time.Since(began))
	many := costOfAFree()
	cancel()
	must(b, held.pool.Free(held.block))
	return figures{"idle-%core": 100 * idle, "cpu-ns/free": many, "x-ten-waiters": many / few}
}

// await waits for a block and frees it, n times.
func (o ours) await(n, size int) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for range n {
		block, err := mpool.AllocContext(ctx, o.pool, size, 0)
		if err := errors.Join(err, o.pool.Free(block)); err != nil {
			return err
		}
	}
	return nil
}

// largeAmongSmall times requests for 25 MB while 45 clients each keep 1 MB for 10 to 30 ms, again and again.
func largeAmongSmall(b *testing.B, pool mpool.Mpool, fromAnotherProcess bool) figures {
	const small, large = 1_000_000, 25_000_000
	request := func() error { return ours{pool}.await(1, large) }
	if fromAnotherProcess {
		there := startPartner(b, pool, "wait", large, "")
		request = func() error { return errors.Join(there.begin(1), there.wait()) }
		must(b, request()) // it has started
	}
	ctx, cancel := context.WithCancel(b.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer cancel()
	for i := range uint64(45) {
		clients.Go(func() {
			for random := rand.New(rand.NewPCG(1, i)); ctx.Err() == nil; {
				block, err := mpool.AllocContext(ctx, pool, small, 0)
				time.Sleep(time.Duration(10+random.IntN(20)) * time.Millisecond)
				if err := errors.Join(err, pool.Free(block)); err != nil && ctx.Err() == nil {
					b.Error(err)
				}
			}
		})
	}
	waits := make([]time.Duration, 1+scaledDown(8))
	for i := range waits {
		time.Sleep(50 * time.Millisecond)
		began := time.Now()
		must(b, request())
		waits[i] = time.Since(began)
	}
	return figures{"worst-ms": slices.Max(waits).Seconds() * 1000}
}

// slowSource takes 20 ms to say that it is full, as a plugin may.
type slowSource struct {
	base.Source
	calls atomic.Int64
}

func (s *slowSource) Map(int, int) (base.Region, error) {
	s.calls.Add(1)
	time.Sleep(20 * time.Millisecond)
	return base.Region{}, mpool.ErrNoMemory
}

// slowRefusals has 50 callers with a deadline of 100 ms ask such a source for memory.
func slowRefusals(b *testing.B, allocator base.Allocator) figures {
	const deadline = 100 * time.Millisecond
	source := &slowSource{Source: base.Anonymous()}
	pool, err := base.New(source, base.Spec{}, base.Options{Allocator: allocator})
	opened(b, pool, err)
	var callers sync.WaitGroup
	began := time.Now()
	ctx, cancel := context.WithTimeout(b.Context(), deadline)
	defer cancel()
	for range 50 {
		callers.Go(func() {
			if _, err := mpool.AllocContext(ctx, pool, 4096, 0); !errors.Is(err, context.DeadlineExceeded) {
				b.Errorf("got %v, want the deadline", err)
			}
		})
	}
	callers.Wait()
	return figures{"late-ms": (time.Since(began) - deadline).Seconds() * 1000, "maps": float64(source.calls.Load())}
}
