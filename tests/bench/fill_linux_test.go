package bench

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
)

// BenchmarkFill fills a new anon pool with n buffers, and another with 10n, each as long as
// its alignment and never touched. It reports the best of five times for each, as n-ns and
// 10n-ns, and their ratio as 10n/n, which is 10 if a buffer's cost does not grow with the pool.
func BenchmarkFill(b *testing.B) {
	for _, c := range []struct{ align, n int }{{64, 32 << 10}, {4 << 10, 16 << 10}, {128 << 10, 1 << 10}, {2 << 20, 128}} {
		runTrial(b, fmt.Sprintf("align=%d/pool=anon", c.align), func(b *testing.B) figures {
			n := scaledDown(c.n)
			few, many := math.Inf(1), math.Inf(1)
			for range 5 {
				few, many = min(few, timeFill(b, n, c.align)), min(many, timeFill(b, 10*n, c.align))
			}
			return figures{"n-ns": few, "10n-ns": many, "10n/n": many / few}
		})
	}
}

// timeFill returns the nanoseconds that the allocations take.
func timeFill(b *testing.B, n, align int) float64 {
	pool, err := anon.Open(anon.Options{Size: n * align})
	must(b, err)
	blocks := residentTable(n)
	defer func() {
		freeBlocks(b, pool, blocks)
		must(b, pool.Finalize())
	}()
	began := time.Now()
	for range n {
		var block mpool.Buffer
		block, err = pool.Alloc(align, align)
		must(b, err)
		blocks = append(blocks, block)
	}
	return float64(time.Since(began))
}
