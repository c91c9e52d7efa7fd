package main

import (
	"container/list"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/mcapool/mcapool/mpool"
)

const (
	blockSize  = 16 << 10
	blockAlign = 4096 // what O_DIRECT asks of a buffer
)

// A cache keeps blocks of a file in a pool. It has no limit of its own: it
// evicts when the pool is full, so the config file decides its capacity.
type cache struct {
	pool  mpool.Mpool
	file  io.ReaderAt
	saved saver // keeps the blocks for the next run

	mu       sync.Mutex
	released *sync.Cond // a block has lost its last reader
	blocks   map[int64]*block
	idle     list.List // the blocks without readers, least recently used first
}

type block struct {
	number int64
	buf    mpool.Buffer
	load   func() error // reads the file once, however many call it

	readers int
	idle    *list.Element // nil while there are readers
}

func newCache(pool mpool.Mpool, file io.ReaderAt) *cache {
	c := &cache{pool: pool, file: file, saved: nowhere{}, blocks: map[int64]*block{}}
	c.released = sync.NewCond(&c.mu)
	return c
}

// view calls use with a block, which is not evicted until use returns. Use must
// not keep the slice, nor call view: that could wait for itself.
func (c *cache) view(number int64, use func([]byte) error) error {
	b, err := c.acquire(number)
	if err != nil {
		return err
	}
	if err := b.load(); err != nil {
		return errors.Join(err, c.release(b, false))
	}
	return errors.Join(use(b.buf.Bytes()), c.release(b, true))
}

func (c *cache) acquire(number int64) (*block, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.blocks[number] == nil {
		buf, err := c.pool.Alloc(blockSize, blockAlign)
		switch {
		case err == nil:
			c.blocks[number] = c.newBlock(number, buf)
		case !errors.Is(err, mpool.ErrNoMemory) || len(c.blocks) == 0:
			return nil, err
		case c.idle.Len() == 0:
			// mpool.AllocContext would wait for a Free, and readers free nothing.
			c.released.Wait()
		default:
			if err := c.evictOldest(); err != nil {
				return nil, err
			}
		}
	}
	b := c.blocks[number]
	b.readers++
	if b.idle != nil {
		c.idle.Remove(b.idle)
		b.idle = nil
	}
	return b, nil
}

func (c *cache) newBlock(number int64, buf mpool.Buffer) *block {
	return &block{number: number, buf: buf, load: sync.OnceValue(func() error {
		if n, err := c.file.ReadAt(buf.Bytes(), number*blockSize); n < blockSize {
			return fmt.Errorf("block %d: %w", number, err)
		}
		return c.saved.put(number, buf) // only now that it is whole
	})}
}

// release drops a block that failed to load, so that the next reader tries again.
func (c *cache) release(b *block, loaded bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if b.readers--; b.readers > 0 {
		return nil
	}
	c.released.Broadcast()
	if !loaded {
		return c.free(b)
	}
	b.idle = c.idle.PushBack(b)
	return nil
}

func (c *cache) evictOldest() error {
	b := c.idle.Remove(c.idle.Front()).(*block)
	return errors.Join(c.saved.remove(b.number), c.free(b))
}

func (c *cache) free(b *block) error {
	delete(c.blocks, b.number)
	return c.pool.Free(b.buf)
}

// close frees every block, and leaves them saved. No call of view may be in progress.
func (c *cache) close() (err error) {
	for _, b := range c.blocks {
		err = errors.Join(err, c.free(b))
	}
	return err
}
