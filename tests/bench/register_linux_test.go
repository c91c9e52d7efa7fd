package bench

import (
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

// Regions lie apart, so that neither cache merges them. peers/ucx_rcache.c has the same.
const (
	regionLength = 4096
	regionStride = 2 * regionLength
)

var ucxCache = program{
	source: "ucx_rcache.c", pkg: "libucx-dev", header: "ucs/memory/rcache.h", compiler: "gcc", flags: []string{"-lucs"},
	least: 500_000,
}

// BenchmarkRegisterHit registers and releases cached regions in a random order.
// All threads draw from the same regions.
func BenchmarkRegisterHit(b *testing.B) {
	ucx := ucxCache.builder(b)
	for _, regions := range []int{1, 1000, 100_000} {
		for _, threads := range []int{1, 2} {
			b.Run(fmt.Sprintf("regions=%d/threads=%d", regions, threads), func(b *testing.B) {
				needProcessors(b, threads)
				b.Run("cache=ucx", func(b *testing.B) { ucx(b).measure(b, threads, regions) })
				b.Run("cache=mcapool", func(b *testing.B) { timeHits(b, regions, threads) })
			})
		}
	}
}

// countingRegistrar pins nothing.
type countingRegistrar struct{ pins atomic.Int64 }

func (r *countingRegistrar) Pin([]byte, mpool.Access) (base.Pinned, error) {
	r.pins.Add(1)
	return base.Pinned{}, nil
}

func (*countingRegistrar) Unpin(base.Pinned) error { return nil }

func timeHits(b *testing.B, regions, threads int) {
	b.Helper()
	area, err := syscall.Mmap(-1, 0, regions*regionStride, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON|syscall.MAP_NORESERVE)
	if err != nil {
		b.Fatal(err)
	}
	var registrar countingRegistrar
	pool, err := base.New(base.Anonymous(), base.Spec{}, base.Options{Registrar: &registrar})
	if err != nil {
		b.Fatal(err)
	}
	err = mpool.Cache(pool, area)
	for i := 0; i < regions && err == nil; i++ {
		err = useRegion(pool, area, uint64(i))
	}
	if err != nil {
		b.Fatal(err)
	}
	timeLoop(b, threads, 4*regions, func(thread, n int) error {
		for x := uint32(thread + 1); n > 0; n-- {
			x = x*1664525 + 1013904223
			if err := useRegion(pool, area, uint64(x)*uint64(regions)>>32); err != nil {
				return err
			}
		}
		return nil
	})
	if pins := registrar.pins.Load(); pins != int64(regions) {
		b.Errorf("%d pins for %d regions: some operations were misses", pins, regions)
	}
	if err := errors.Join(pool.Finalize(), syscall.Munmap(area)); err != nil {
		b.Fatal(err)
	}
}

func useRegion(pool mpool.Mpool, area []byte, i uint64) error {
	r, err := pool.Register(area[i*regionStride:][:regionLength], mpool.LocalWrite)
	if err != nil {
		return err
	}
	return pool.Deregister(r)
}
