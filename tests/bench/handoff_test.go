package bench

import (
	"fmt"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/sm"
)

// BenchmarkHandoff has one goroutine allocate and touch, and another free.
func BenchmarkHandoff(b *testing.B) {
	mimalloc := withAllocator("mimalloc", "handoff.c", 1<<20).builder(b)
	for _, size := range []int{64, 4 << 10} {
		b.Run(fmt.Sprintf("size=%d", size), func(b *testing.B) {
			needProcessors(b, 2)
			b.Run("pool=syncpool", func(b *testing.B) { new(syncPool).handoff(b, size) })
			b.Run("pool=anon", func(b *testing.B) {
				p, err := anon.Open(anon.Options{})
				opened(b, p, err).handoff(b, size)
			})
			b.Run("pool=sm", func(b *testing.B) {
				p, err := sm.Open(sm.Options{Backing: sm.Memfd, Size: 32 << 20})
				opened(b, p, err).handoff(b, size)
			})
			b.Run("pool=mimalloc", func(b *testing.B) { mimalloc(b).measure(b, 2, size) })
		})
	}
}

func (p *syncPool) handoff(b *testing.B, size int) {
	timeHandoff(b, func(batch []*byte) error {
		for i := range batch {
			mem := p.get(size)
			touch(mem)
			batch[i] = unsafe.SliceData(mem)
		}
		return nil
	}, func(batch []*byte) error {
		for _, first := range batch {
			p.put(unsafe.Slice(first, size))
		}
		return nil
	})
}

func (o ours) handoff(b *testing.B, size int) {
	timeHandoff(b, func(batch []mpool.Buffer) error {
		for i := range batch {
			buffer, err := o.pool.Alloc(size, 0)
			if err != nil {
				return err
			}
			touch(buffer.Bytes())
			batch[i] = buffer
		}
		return nil
	}, func(batch []mpool.Buffer) error {
		for _, buffer := range batch {
			if err := o.pool.Free(buffer); err != nil {
				return err
			}
		}
		return nil
	})
}

// Blocks cross in batches, so that the ring's own cost is small beside the
// allocator's. peers/handoff.c has the same ring.
const (
	ringBatch   = 64
	ringBatches = 16
)

// A counter has its cache line, and the one that is fetched with it, to itself.
type counter struct {
	atomic.Uint64
	_ [120]byte
}

func timeHandoff[T any](b *testing.B, fill, empty func([]T) error) {
	b.Helper()
	var ring struct {
		filled, emptied, failed counter
		batches                 [ringBatches][ringBatch]T
	}
	timeLoop(b, 2, 8*ringBatches*ringBatch, func(goroutine, n int) error {
		// A side waits while it is as far ahead of the other as it may be.
		mine, other, lead, work := &ring.filled, &ring.emptied, uint64(ringBatches), fill
		if goroutine == 1 {
			mine, other, lead, work = other, mine, 0, empty
		}
		for at := mine.Load(); n > 0; n -= ringBatch {
			for at-other.Load() == lead {
				if ring.failed.Load() != 0 {
					return nil // the other side has the error
				}
			}
			if err := work(ring.batches[at%ringBatches][:min(n, ringBatch)]); err != nil {
				ring.failed.Store(1)
				return err
			}
			at++
			mine.Store(at)
		}
		return nil
	})
}
