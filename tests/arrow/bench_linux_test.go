//go:build cgo

package arrow

import (
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/arrow/memory/mallocator"
)

// An operation allocates zeroed memory through Arrow's interface, writes the first
// and the last byte, and frees. The peer comes first, as the base for
// benchstat -col /allocator.
func BenchmarkAllocateFree(b *testing.B) {
	for _, size := range []int{64, 4 << 10} {
		for _, kind := range []string{"mallocator", "anon", "sm"} {
			b.Run(fmt.Sprintf("size=%d/allocator=%s", size, kind), func(b *testing.B) {
				var mem memory.Allocator = mallocator.NewMallocator()
				if kind != "mallocator" {
					mem = allocator(b, open(b, kind, 0))
				}
				b.ReportAllocs()
				for b.Loop() {
					buffer := mem.Allocate(size)
					buffer[0], buffer[size-1] = 1, 1
					mem.Free(buffer)
				}
			})
		}
	}
}
