package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
)

const fileBlocks, readers, readsEach = 512, 8, 250

// fileVersion must change with the contents. For a real file, use its inode, size and time of change.
const fileVersion = "1"

// contents differ from block to block, so a buffer that is reused too soon shows.
func contents(number int64) []byte {
	return bytes.Repeat(fmt.Appendf(nil, "%016d", number), blockSize/16)
}

func writeBlocks(w io.Writer) error {
	for number := range int64(fileBlocks) {
		if _, err := w.Write(contents(number)); err != nil {
			return err
		}
	}
	return nil
}

func readConcurrently(c *cache) error {
	var wg sync.WaitGroup
	errs := make([]error, readers)
	for i := range readers {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(uint64(i), 0))
			for n := 0; n < readsEach && errs[i] == nil; n++ {
				errs[i] = verify(c, random.Int64N(fileBlocks))
			}
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}

func verify(c *cache, number int64) error {
	return c.view(number, func(data []byte) error {
		if !bytes.Equal(data, contents(number)) {
			return fmt.Errorf("block %d has the wrong contents", number)
		}
		return nil
	})
}
