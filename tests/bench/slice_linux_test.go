package bench

import (
	"fmt"
	"testing"

	"github.com/mcapool/mcapool/mpool"
)

// BenchmarkAllocFreeSlice allocates, touches and frees: by the Buffer, by the slice with
// FreeSlice, and by the slice with Lookup and then Free.
func BenchmarkAllocFreeSlice(b *testing.B) {
	for _, size := range []int{64, 4 << 10} {
		for _, name := range []string{"anon", "sm"} {
			run := func(by string, cycle func(o ours, n, size int) error) {
				b.Run(fmt.Sprintf("size=%d/pool=%s/by=%s", size, name, by), func(b *testing.B) {
					o := ours{trialPool(b, name, 0)}
					timeLoop(b, 1, 100, func(_, n int) error { return cycle(o, n, size) })
				})
			}
			run("buffer", ours.cycle)
			run("slice", ours.cycleBySlice)
			run("lookup", ours.cycleByLookup)
		}
	}
}

func (o ours) cycleBySlice(n, size int) error {
	for range n {
		b, err := o.pool.Alloc(size, 0)
		if err != nil {
			return err
		}
		touch(b.Bytes())
		if err := mpool.FreeSlice(o.pool, b.Bytes()); err != nil {
			return err
		}
	}
	return nil
}

func (o ours) cycleByLookup(n, size int) error {
	for range n {
		b, err := o.pool.Alloc(size, 0)
		if err != nil {
			return err
		}
		touch(b.Bytes())
		if b, err = mpool.Lookup(o.pool, b.Bytes()); err != nil {
			return err
		}
		if err := o.pool.Free(b); err != nil {
			return err
		}
	}
	return nil
}
