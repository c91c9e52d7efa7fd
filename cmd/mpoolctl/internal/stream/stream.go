// Package stream moves an input through a pool's buffers to a consumer, and
// hashes it at both ends.
//
// The producer reads straight into a buffer and gives the buffer away. The
// [Consumer] hashes that same memory and frees it, which wakes a producer that
// found the pool full.
package stream

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/mcapool/mcapool/mpool"
)

const (
	minChunk = 64
	maxChunk = 1 << 20
	// chunksPerPool keeps both sides busy, with room to spare for rounding.
	chunksPerPool = 8
	// window bounds the chunks under way in a pool that is too large to fill.
	window = 64
)

// Digest is a SHA-256.
type Digest [sha256.Size]byte

// Consumer is the far end of a stream.
type Consumer interface {
	// send hands over b, whose first n bytes are data. The caller's hold ends
	// even if send fails.
	send(ctx context.Context, b mpool.Buffer, n int) error
	// finish ends the stream and waits for the consumer, which it stops short if
	// ctx has ended. No buffer that was sent is live afterwards.
	finish(ctx context.Context) (Digest, error)
}

// Result describes a stream that ran to its end.
type Result struct {
	Produced, Consumed Digest
	Bytes              int64
	ChunkSize          int
	Elapsed            time.Duration
}

var errConsumerGone = errors.New("the consumer ended before the input did")

// Run streams in through pool to c, and ends c. It calls progress with the size
// of each chunk that it has sent.
func Run(ctx context.Context, pool mpool.Mpool, in *Input, c Consumer, progress func(n int)) (Result, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	producing, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// A process that has died frees nothing, so no wait may outlast it.
	if p, ok := c.(*process); ok {
		defer context.AfterFunc(p.running, func() { stop(errConsumerGone) })()
	}
	defer context.AfterFunc(producing, in.interrupt)()

	start := time.Now()
	result, err := produce(producing, pool, in, c, progress)
	if err != nil && producing.Err() != nil {
		err = context.Cause(producing)
	}
	if err != nil && !errors.Is(err, errConsumerGone) {
		cancel(err)
	}
	consumed, consumerErr := c.finish(ctx)
	switch {
	case ctx.Err() != nil:
		return Result{}, context.Cause(ctx)
	case consumerErr != nil:
		return Result{}, consumerErr
	case err != nil:
		return Result{}, err
	}
	result.Consumed, result.Elapsed = consumed, time.Since(start)
	return result, nil
}

func produce(ctx context.Context, pool mpool.Mpool, in io.Reader, c Consumer, progress func(int)) (Result, error) {
	result := Result{ChunkSize: chunkSize(pool)}
	hash := sha256.New()
	for more := true; more; {
		if err := ctx.Err(); err != nil {
			return result, err
		}
		b, err := mpool.AllocContext(ctx, pool, result.ChunkSize, 0)
		if err != nil {
			return result, fmt.Errorf("allocating a buffer: %w", err)
		}
		n, err := io.ReadFull(in, b.Bytes())
		more = err == nil
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = nil
		}
		if err != nil || n == 0 {
			if err := errors.Join(err, pool.Free(b)); err != nil {
				return result, err
			}
			break
		}
		hash.Write(b.Bytes()[:n])
		if err := c.send(ctx, b, n); err != nil {
			return result, err
		}
		result.Bytes += int64(n)
		progress(n)
	}
	result.Produced = Digest(hash.Sum(nil))
	return result, nil
}

// chunkSize returns a power of two, which no size class rounds up.
func chunkSize(pool mpool.Mpool) int {
	size := maxChunk
	if stats, err := mpool.StatsOf(pool); err == nil && stats.CapacityBytes > 0 {
		for size > minChunk && int64(size) > stats.CapacityBytes/chunksPerPool {
			size /= 2
		}
	}
	return size
}
