package adapt

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/mpool"
)

const (
	minChunk = 4 << 10
	maxChunk = 256 << 10
)

func (b *ChunkedBuffer) smallestChunk() int { return max(minChunk, b.options.Align) }

// tryGrow adds a chunk that at most doubles the buffer, if the pool has one now. There
// are only four sizes, since each keeps a span of the pool partly empty.
func (b *ChunkedBuffer) tryGrow() bool {
	size := b.smallestChunk()
	for 4*size <= min(b.grown, b.held, maxChunk) {
		size *= 4
	}
	chunk, err := b.pool.Alloc(size, b.options.Align)
	if err != nil {
		b.grown = 0 // the room that is left may be in small pieces
		return false
	}
	return b.add(chunk)
}

// grow waits for the smallest chunk. If it reports false, the buffer has failed.
func (b *ChunkedBuffer) grow() bool {
	size := b.smallestChunk()
	chunk, err := b.await(size, size, func() (mpool.Buffer, error) { return b.pool.Alloc(size, b.options.Align) })
	if err != nil {
		_ = b.fail(err) // callers return b.err
		return false
	}
	return b.add(chunk)
}

// add reports false if it has failed the buffer.
func (b *ChunkedBuffer) add(chunk mpool.Buffer) bool {
	b.chunks, b.spare = append(b.chunks, chunk), len(chunk.Bytes())
	b.held += b.spare
	b.grown += b.spare
	if isOpaque(chunk) {
		b.err = errors.Join(errOpaque, b.freeChunks())
	}
	return b.err == nil
}

// await allocates size bytes after a refusal. If the wait is in vain, it returns the result
// of lastTry, which needs extra bytes beside the chunks.
func (b *ChunkedBuffer) await(size, extra int, lastTry func() (mpool.Buffer, error)) (mpool.Buffer, error) {
	if need := b.held + extra; b.exceedsPool(need) {
		return mpool.Buffer{}, fmt.Errorf("%w: it needs %s, and its pool holds %s: use a larger pool or budget",
			mpool.ErrTooLarge, quantity.Bytes(need), quantity.Bytes(b.capacity))
	}
	ctx, cancel := context.WithTimeout(b.ctx, b.patience())
	defer cancel()
	chunk, err := mpool.AllocContext(ctx, b.pool, size, b.options.Align)
	if err == nil || ctx.Err() == nil && !errors.Is(err, errors.ErrUnsupported) {
		return chunk, err
	}
	// Another waiter's turn may have kept room from this one. And the caller
	// must not take the end of the wait for a deadline of its own.
	chunk, err = lastTry()
	if err != nil && b.ctx.Err() != nil {
		err = fmt.Errorf("%w: %w", b.ctx.Err(), err)
	}
	return chunk, err
}

// exceedsPool asks the pool again before it says yes, since a pool can be enlarged.
func (b *ChunkedBuffer) exceedsPool(need int) bool {
	if int64(need) > b.capacity {
		stats, _ := mpool.StatsOf(b.pool) // without statistics, the wait decides
		b.capacity = stats.CapacityBytes
	}
	return b.capacity > 0 && int64(need) > b.capacity
}

// patience is how long to wait for room. Among buffers that wait for each other, the one
// with the least to lose should give up first, and alone. A time that grows with what a buffer
// holds, and is partly random, does that across budgets and processes with no shared state.
// An empty buffer is in nobody's way, but its caller may hold others, so its wait ends too.
func (b *ChunkedBuffer) patience() time.Duration {
	share := 1.0
	if held := float64(b.held); held > 0 {
		share = (held + 256<<10) / (held + 4<<20) // from a sixteenth, to a half at 3.5 MiB
	}
	longest := time.Duration(share * float64(min(b.options.MaxWait, math.MaxInt64/2)))
	return longest - rand.N(longest/4+1)
}
