package bench

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
)

func BenchmarkAllocFree(b *testing.B) {
	for _, size := range []int{64, 4 << 10, 1 << 20} {
		for _, goroutines := range []int{1, 2} {
			b.Run(fmt.Sprintf("size=%d/goroutines=%d", size, goroutines), func(b *testing.B) {
				eachContender(b, 32<<20, func(b *testing.B, c contender) {
					timeLoop(b, goroutines, 100, func(_, n int) error { return c.cycle(n, size) })
				})
			})
		}
	}
}

func needProcessors(b *testing.B, goroutines int) {
	b.Helper()
	if runtime.GOMAXPROCS(0) < goroutines {
		b.Skipf("%d goroutines need as many processors", goroutines)
	}
}

// timeLoop times goroutines that are warm and each do b.N operations.
func timeLoop(b *testing.B, goroutines, warmup int, loop func(goroutine, n int) error) {
	b.Helper()
	needProcessors(b, goroutines)
	errs := make([]error, goroutines)
	start := make(chan struct{})
	var warm, done sync.WaitGroup
	warm.Add(goroutines)
	for i := range goroutines {
		done.Go(func() {
			err := loop(i, warmup)
			warm.Done()
			<-start
			errs[i] = errors.Join(err, loop(i, b.N))
		})
	}
	warm.Wait()
	b.ReportAllocs()
	b.ResetTimer()
	close(start)
	done.Wait()
	b.StopTimer()
	if err := errors.Join(errs...); err != nil {
		b.Fatal(err)
	}
}

const liveBlocks = 10_000

// churnMoves returns moves that fill every slot, and a cycle of random ones.
// Sizes are log-uniform from 16 B to 64 KiB, so about 75 MiB are live.
func churnMoves() (fill, cycle []move) {
	random := rand.New(rand.NewPCG(1, 2))
	size := func() int32 { return int32(math.Exp2(4 + 12*random.Float64())) }
	for slot := range int32(liveBlocks) {
		fill = append(fill, move{slot, size()})
	}
	for range 1 << 17 {
		cycle = append(cycle, move{random.Int32N(liveBlocks), size()})
	}
	return fill, cycle
}

func BenchmarkChurn(b *testing.B) {
	fill, cycle := churnMoves()
	eachContender(b, 256<<20, func(b *testing.B, c contender) {
		replace, release := c.churner()
		// One untimed cycle takes the first page faults.
		err := errors.Join(replace(fill), replace(cycle))
		b.ReportAllocs()
		b.ResetTimer()
		for left := b.N; left > 0 && err == nil; left -= len(cycle) {
			err = replace(cycle[:min(left, len(cycle))])
		}
		b.StopTimer()
		if err := errors.Join(err, release()); err != nil {
			b.Fatal(err)
		}
	})
}
