package main

import (
	"errors"
	"fmt"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/store"
)

// A saver keeps blocks beyond the end of this process.
type saver interface {
	put(number int64, buf mpool.Buffer) error
	remove(number int64) error
}

// nowhere is the saver of a private pool.
type nowhere struct{}

func (nowhere) put(int64, mpool.Buffer) error { return nil }
func (nowhere) remove(int64) error            { return nil }

// named saves a block under its number, with the file's version as the header.
type named struct {
	names   *store.Store
	version string
}

const prefix = "block/"

func (n named) put(number int64, buf mpool.Buffer) error {
	return n.names.Put(fmt.Sprint(prefix, number), buf, []byte(n.version))
}

func (n named) remove(number int64) error { return n.names.Delete(fmt.Sprint(prefix, number)) }

// restore takes over the blocks that the last run saved from this version of the file, without
// reading them, and saves blocks from now on. One process at a time may use the names.
func (c *cache) restore(version string) error {
	names, err := store.Open(c.pool)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	} else if err != nil {
		return err
	}
	c.saved = named{names, version}
	entries, err := names.List(prefix)
	if err != nil {
		return err
	}
	for _, e := range entries {
		b := &block{load: func() error { return nil }}
		if _, err := fmt.Sscanf(e.Name, prefix+"%d", &b.number); err != nil || e.Size != blockSize || string(e.Header) != version {
			if err := names.Delete(e.Name); err != nil {
				return err
			}
			continue
		}
		if b.buf, _, err = names.Get(e.Name); err != nil {
			return err
		}
		c.blocks[b.number], b.idle = b, c.idle.PushBack(b)
	}
	return nil
}
