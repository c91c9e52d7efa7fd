package stream

import (
	"cmp"
	"context"
	"crypto/sha256"

	"github.com/mcapool/mcapool/mpool"
)

type chunk struct {
	buffer mpool.Buffer
	n      int
}

type goroutine struct {
	chunks chan chunk
	done   chan struct{}

	// Set before done is closed.
	digest Digest
	err    error
}

// StartGoroutine starts a consumer in this process, which suits any pool.
func StartGoroutine(pool mpool.Mpool) Consumer {
	g := &goroutine{chunks: make(chan chunk, window), done: make(chan struct{})}
	go func() {
		defer close(g.done)
		hash := sha256.New()
		for c := range g.chunks {
			hash.Write(c.buffer.Bytes()[:c.n])
			g.err = cmp.Or(g.err, pool.Free(c.buffer))
		}
		g.digest = Digest(hash.Sum(nil))
	}()
	return g
}

// The goroutine drains its channel whatever happens, so neither send nor finish
// waits for long.
func (g *goroutine) send(_ context.Context, b mpool.Buffer, n int) error {
	g.chunks <- chunk{b, n}
	return nil
}

func (g *goroutine) finish(context.Context) (Digest, error) {
	close(g.chunks)
	<-g.done
	return g.digest, g.err
}
