package bench

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

const victimBlocks = 100_000

// BenchmarkRecover reports recover/alloc: how long it takes to get back the blocks
// of a killed peer, over how long that peer took to allocate them. Recovery is
// timed as the whole Open of the next peer. Pages are committed beforehand.
func BenchmarkRecover(b *testing.B) {
	for _, size := range []int{64, 1 << 10, 8 << 10} {
		b.Run(fmt.Sprintf("size=%d", size), func(b *testing.B) {
			if testenv.Role() == "victim" {
				holdBlocks(flag.Arg(0), size)
			}
			var allocating, recovering time.Duration
			for range b.N {
				a, r := killAndRecover(b, size)
				allocating, recovering = allocating+a, recovering+r
			}
			b.ReportMetric(float64(recovering)/float64(b.N), "recover-ns/op")
			b.ReportMetric(float64(allocating)/float64(b.N), "alloc-ns/op")
			b.ReportMetric(float64(recovering)/float64(allocating), "recover/alloc")
			b.ReportMetric(0, "ns/op") // it would be mostly the creation of the pool
		})
	}
}

func victimOptions(dir string) sm.Options {
	return sm.Options{Name: "recover", Dir: dir, Size: 1 << 30, Persist: true}
}

// holdBlocks allocates, reports the time on descriptor 3, and waits to be killed.
func holdBlocks(dir string, size int) {
	pool, err := sm.Open(victimOptions(dir))
	began := time.Now()
	for i := 0; i < victimBlocks && err == nil; i++ {
		_, err = pool.Alloc(size, 0)
	}
	if err == nil {
		_, err = fmt.Fprintln(os.NewFile(3, "report"), int64(time.Since(began)))
	}
	if err == nil {
		time.Sleep(time.Minute)
		err = errors.Join(errors.New("nobody killed the victim"), pool.Finalize())
	}
	log.Fatal(err) // the parent shows only the standard error
}

func killAndRecover(b *testing.B, size int) (allocating, recovering time.Duration) {
	b.Helper()
	check := func(err error) {
		b.Helper()
		if err != nil {
			b.Fatal(err)
		}
	}
	dir, err := os.MkdirTemp("/dev/shm", "mcapool-bench-")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	pool, err := sm.Open(victimOptions(dir))
	if errors.Is(err, mpool.ErrNoMemory) {
		testenv.Missing(b, "room for the pool: %v", err)
	}
	check(err)
	check(pool.Finalize())

	report, theirs, err := os.Pipe()
	check(err)
	victim := testenv.Child(b, "victim", "-test.run=^$", fmt.Sprintf("-test.bench=^BenchmarkRecover$/^size=%d$", size), dir)
	victim.ExtraFiles, victim.Stderr = []*os.File{theirs}, os.Stderr
	check(errors.Join(victim.Start(), theirs.Close()))
	_, err = fmt.Fscanln(report, &allocating)
	check(errors.Join(err, victim.Process.Kill(), report.Close()))
	_ = victim.Wait() // it reports the signal

	began := time.Now()
	pool, err = sm.Open(victimOptions(dir))
	recovering = time.Since(began)
	check(err)
	stats, err := mpool.StatsOf(pool)
	check(errors.Join(err, pool.Finalize()))
	if stats.Recoveries != 1 || stats.LiveBuffers != 0 {
		b.Fatalf("after recovery: %+v, want 1 recovery and no buffers", stats)
	}
	return allocating, recovering
}
