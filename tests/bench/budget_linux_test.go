package bench

import (
	"fmt"
	"testing"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/budget"
	"github.com/mcapool/mcapool/mpool/sm"
)

// BenchmarkBudget has each goroutine allocate and free in the pool, or in a budget of its own.
func BenchmarkBudget(b *testing.B) {
	for _, kind := range []struct {
		name string
		open func() (mpool.Mpool, error)
	}{
		{"anon", func() (mpool.Mpool, error) { return anon.Open(anon.Options{}) }},
		{"sm", func() (mpool.Mpool, error) { return sm.Open(sm.Options{Backing: sm.Memfd}) }},
	} {
		for _, goroutines := range []int{1, 2} {
			for _, in := range []string{"pool", "budget"} {
				b.Run(fmt.Sprintf("pool=%s/goroutines=%d/in=%s", kind.name, goroutines, in), func(b *testing.B) {
					pool, err := kind.open()
					each := []ours{opened(b, pool, err), {pool}}
					for i := 0; i < goroutines && in == "budget"; i++ {
						if each[i].pool, err = budget.New(pool, "query", 1<<20); err != nil {
							b.Fatal(err)
						}
					}
					timeLoop(b, goroutines, 100, func(i, n int) error { return each[i].cycle(n, 64) })
				})
			}
		}
	}
}
