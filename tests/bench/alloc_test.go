package bench

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

var mpiAllocMem = program{source: "mpi_alloc_mem.c", pkg: "libopenmpi-dev", header: "mpi.h", compiler: "mpicc", least: 300_000}

func BenchmarkAllocFree(b *testing.B) {
	// A lone process, with no daemon and no network, that keeps its files in TMPDIR.
	mpiAllocMem.launcher = []string{
		"env", "TMPDIR=" + b.TempDir(), "OMPI_MCA_ess_singleton_isolated=1", "OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self", "OMPI_MCA_osc=sm",
	}
	mpi := mpiAllocMem.builder(b)
	for _, size := range []int{64, 4 << 10, 1 << 20} {
		for _, goroutines := range []int{1, 2} {
			b.Run(fmt.Sprintf("size=%d/goroutines=%d", size, goroutines), func(b *testing.B) {
				eachContender(b, 32<<20, func(b *testing.B, c contender) {
					timeLoop(b, goroutines, 100, func(_, n int) error { return c.cycle(n, size) })
				})
				b.Run("pool=floor", func(b *testing.B) {
					timeLoop(b, goroutines, 100, func(_, n int) error { return floor(n, size) })
				})
				b.Run("pool=mpi", func(b *testing.B) {
					needProcessors(b, goroutines)
					mpi(b).measure(b, goroutines, size)
				})
			})
		}
	}
}

// floor allocates nothing. It does only what a pool cannot avoid if it changes a
// block's state atomically at Alloc and at Free: two uncontended compare-and-swaps.
func floor(n, size int) error {
	block := new(struct {
		state atomic.Uint64
		_     [120]byte // keeps other goroutines off the cache line
	})
	mem := heapBytes(max(size, 128))[:size]
	for range n {
		taken := block.state.CompareAndSwap(0, 1)
		touch(mem)
		if !taken || !block.state.CompareAndSwap(1, 0) {
			return errors.New("an uncontended compare-and-swap failed")
		}
	}
	return nil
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
	moves, err := binary.Append(nil, binary.NativeEndian, slices.Concat(fill, cycle))
	if err != nil {
		b.Fatal(err)
	}
	for _, name := range []string{"mimalloc", "jemalloc"} {
		p := withAllocator(name, "churn.c", 8*len(cycle))
		p.input = moves
		built := p.builder(b)
		b.Run("pool="+name, func(b *testing.B) { built(b).measure(b, 1, len(fill), len(cycle)) })
	}
}

// withAllocator describes a program that includes peers/allocator.h.
func withAllocator(name, source string, operations int) program {
	header := map[string]string{"mimalloc": "mimalloc.h", "jemalloc": "jemalloc/jemalloc.h"}[name]
	return program{
		source: source, pkg: "lib" + name + "-dev", header: header, compiler: "gcc",
		flags: []string{"-DUSE_" + name, "-l" + name}, least: operations,
	}
}
