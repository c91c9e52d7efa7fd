package bench

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcapool/mcapool/mpool"
)

// BenchmarkStall times each Alloc of one goroutine while another works on the whole
// pool. Each opens a span, so it needs the heap's mutex. The figures are p99-ns and
// worst-ns, and work-ns for the other goroutine's call.
//
//   - during=stats: StatsOf over 10 million blocks of 64 B.
//   - during=trim: Trim of 1 GiB that was written to, in blocks of 256 KiB.
//   - during=spin: 100 ms that do not touch the pool, which shows what the scheduler adds.
//
// during=growth allocates and frees ever larger buffers, from 1 MiB to 1 GiB, in a fresh
// process, and reports how often that stopped the world.
func BenchmarkStall(b *testing.B) {
	for _, name := range []string{"anon", "sm"} {
		trial := func(during string, blocks, size int, free bool, work func(mpool.Mpool) error) {
			runTrial(b, "during="+during+"/pool="+name, func(b *testing.B) figures {
				needProcessors(b, 2)
				pool := trialPool(b, name, blocks*size+probes*probeSize+1<<20)
				held := allocBlocks(b, pool, blocks, size)
				if free {
					freeBlocks(b, pool, held)
				} else {
					defer freeBlocks(b, pool, held)
					must(b, mpool.Trim(pool)) // or the first Alloc would sweep the new spans
				}
				return allocsDuring(b, pool, work)
			})
		}
		trial("stats", scaledDown(10_000_000), 64, false, func(p mpool.Mpool) error {
			_, err := mpool.StatsOf(p)
			return err
		})
		trial("trim", scaledDown(1<<30)/(256<<10), 256<<10, true, mpool.Trim)
		trial("spin", 0, 0, false, func(mpool.Mpool) error {
			spin(scaledDown(100 * time.Millisecond))
			return nil
		})
	}
	runFreshTrial(b, "during=growth/pool=anon", func(b *testing.B) figures {
		pool, before := trialPool(b, "anon", 0), worldStops()
		for size := 1 << 20; size < scaledDown(1<<30); size += size / 4 {
			block, err := pool.Alloc(size, 0)
			must(b, err)
			must(b, pool.Free(block))
		}
		return figures{"stops": worldStops() - before}
	})
}

const (
	probes    = 1000
	probeSize = 64 << 10
)

func spin(length time.Duration) {
	for began := time.Now(); time.Since(began) < length; {
		continue
	}
}

func allocBlocks(b *testing.B, pool mpool.Mpool, count, size int) []mpool.Buffer {
	blocks := make([]mpool.Buffer, count)
	for i := range blocks {
		var err error
		blocks[i], err = pool.Alloc(size, 0)
		must(b, err)
		writeEveryPage(blocks[i].Bytes())
	}
	return blocks
}

func allocsDuring(b *testing.B, pool mpool.Mpool, work func(mpool.Mpool) error) figures {
	runtime.GC()
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	var times histogram
	var took atomic.Int64
	held, done := make([]mpool.Buffer, 0, probes), make(chan error, 1)
	go func() {
		began := time.Now()
		err := work(pool)
		took.Store(int64(time.Since(began)))
		done <- err
	}()
	for len(held) == 0 || took.Load() == 0 && len(held) < probes {
		spin(200 * time.Microsecond)
		began := time.Now()
		block, err := pool.Alloc(probeSize, 0)
		times.add(time.Since(began))
		must(b, err)
		held = append(held, block)
	}
	must(b, <-done)
	freeBlocks(b, pool, held)
	return figures{"p99-ns": times.quantile(0.99), "worst-ns": float64(times.worst), "work-ns": float64(took.Load())}
}

// worldStops counts those that were not the collector's.
func worldStops() (n float64) {
	sample := []metrics.Sample{{Name: "/sched/pauses/total/other:seconds"}}
	metrics.Read(sample)
	for _, count := range sample[0].Value.Float64Histogram().Counts {
		n += float64(count)
	}
	return n
}
