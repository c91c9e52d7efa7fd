package bench

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/metrics"
	"sync"
	"testing"
	"time"
)

const (
	cacheWorkers          = 2
	leastValue, mostValue = 4 << 10, 256 << 10
	meanValue             = 62_047 // of the log-uniform sizes between them
)

// BenchmarkApplication is a cache with 2 GiB of values, log-uniform from 4 KiB to
// 256 KiB, in a fresh process with the collector's settings as it inherits them.
// Two goroutines share the allocator and have half of the keys each. A request
// evicts a random value, allocates another, copies a payload into all of it, and
// reads the first 4 KiB of a second random value. The cache is filled and takes as
// many requests as it has keys; then 4 s are timed.
//
// It reports requests/s, p99-ns of a whole request, peak-resident-B of the whole
// process, and that over the live bytes as peak/live. gc-cpu-% is the collector's
// time as a share of what two cores had, by the runtime's estimate, which leaves
// out the zeroing and the page faults that make causes. It counts only the cycles
// that ended in the timed part, which are gc-cycles.
func BenchmarkApplication(b *testing.B) {
	needProcessors(b, cacheWorkers)
	for _, name := range []string{"make", "syncpool", "anon"} {
		runFreshTrial(b, "pool="+name, func(b *testing.B) figures {
			keys := scaledDown(2<<10) << 20 / meanValue / cacheWorkers * cacheWorkers
			switch name {
			case "make":
				return serveCache(b, newGoSlots(nil, keys), keys)
			case "syncpool":
				return serveCache(b, newGoSlots(new(syncPool), keys), keys)
			default:
				return serveCache(b, newPoolSlots(b, trialPool(b, name, 0), keys), keys)
			}
		})
	}
}

type cacheWorker struct {
	table       slots
	first, keys int
	random      *rand.Rand
	payload     []byte
	reply       [leastValue]byte
	times       histogram
}

func (w *cacheWorker) put(key int) error {
	if err := w.table.vacate(w.first + key); err != nil {
		return err
	}
	value, err := w.table.occupy(w.first+key, sizeBetween(w.random, leastValue, mostValue))
	copy(value, w.payload)
	return err
}

func (w *cacheWorker) request() error {
	if err := w.put(w.random.IntN(w.keys)); err != nil {
		return err
	}
	key := w.first + w.random.IntN(w.keys)
	if copy(w.reply[:], w.table.at(key)); w.reply[leastValue-1] != w.payload[leastValue-1] {
		return fmt.Errorf("the value of key %d has changed", key)
	}
	return nil
}

func (w *cacheWorker) warm() (err error) {
	for key := 0; key < w.keys && err == nil; key++ {
		err = w.put(key)
	}
	for n := 0; n < w.keys && err == nil; n++ {
		err = w.request()
	}
	return err
}

func (w *cacheWorker) serve(length time.Duration) (err error) {
	began := time.Now()
	for last := time.Duration(0); last < length && err == nil; {
		err = w.request()
		now := time.Since(began)
		w.times.add(now - last)
		last = now
	}
	return err
}

func collectorWork() (seconds, cycles float64) {
	samples := []metrics.Sample{{Name: "/cpu/classes/gc/total:cpu-seconds"}, {Name: "/gc/cycles/total:gc-cycles"}}
	metrics.Read(samples)
	return samples[0].Value.Float64(), float64(samples[1].Value.Uint64())
}

func serveCache(b *testing.B, table slots, keys int) figures {
	var workers [cacheWorkers]*cacheWorker
	for i := range workers {
		share := keys / cacheWorkers
		workers[i] = &cacheWorker{
			table: table, first: i * share, keys: share,
			random:  rand.New(rand.NewPCG(1, uint64(i))),
			payload: bytes.Repeat([]byte{byte(i + 1)}, mostValue),
		}
	}
	together := func(work func(*cacheWorker) error) {
		var errs [cacheWorkers]error
		var done sync.WaitGroup
		for i, w := range workers {
			done.Go(func() { errs[i] = work(w) })
		}
		done.Wait()
		must(b, errors.Join(errs[:]...))
	}
	together((*cacheWorker).warm)

	gcBefore, cyclesBefore := collectorWork()
	began := time.Now()
	together(func(w *cacheWorker) error { return w.serve(scaledDown(4 * time.Second)) })
	seconds := time.Since(began).Seconds()
	gc, cycles := collectorWork()

	var times histogram
	for _, w := range workers {
		times.merge(&w.times)
	}
	live, peak := 0, statusBytes(b, "VmHWM")
	for key := range keys {
		live += len(table.at(key))
	}
	return figures{
		"requests/s":      float64(times.total) / seconds,
		"p99-ns":          times.quantile(0.99),
		"peak-resident-B": peak,
		"peak/live":       peak / float64(live),
		"gc-cpu-%":        100 * (gc - gcBefore) / (cacheWorkers * seconds),
		"gc-cycles":       cycles - cyclesBefore,
	}
}
