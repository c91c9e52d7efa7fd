package main

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/mcapool/mcapool/mpool/anon"
)

// fourBlocks returns a cache with that much room. Finalize reports what it leaks.
func fourBlocks(t *testing.T) *cache {
	t.Helper()
	var file bytes.Buffer
	must(t, writeBlocks(&file))
	pool, err := anon.Open(anon.Options{Size: 4 * blockSize})
	must(t, err)
	c := newCache(pool, bytes.NewReader(file.Bytes()))
	t.Cleanup(func() { must(t, errors.Join(c.close(), pool.Finalize())) })
	return c
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCached(t *testing.T, c *cache, want ...int64) {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if got := slices.Sorted(maps.Keys(c.blocks)); !slices.Equal(got, want) {
		t.Errorf("it has the blocks %v, want %v", got, want)
	}
}

func TestTheLeastRecentlyUsedBlockIsEvicted(t *testing.T) {
	c := fourBlocks(t)
	for _, number := range []int64{0, 1, 2, 3, 0, 4} {
		must(t, verify(c, number))
	}
	wantCached(t, c, 0, 2, 3, 4)
}

func TestAReaderWaitsWhileEveryBlockIsInUse(t *testing.T) {
	c := fourBlocks(t)
	synctest.Test(t, func(t *testing.T) {
		var finish [5]chan error
		for number := range finish {
			finish[number] = make(chan error)
			defer close(finish[number])
			go func() {
				if err := c.view(int64(number), func([]byte) error { return <-finish[number] }); err != nil {
					t.Error(err)
				}
			}()
			synctest.Wait()
		}
		wantCached(t, c, 0, 1, 2, 3)
		finish[2] <- nil
		synctest.Wait()
		wantCached(t, c, 0, 1, 3, 4)
	})
}

func TestMoreReadersThanBlocksSeeTheRightContents(t *testing.T) {
	must(t, readConcurrently(fourBlocks(t)))
}

func TestAFailedReadIsNotCached(t *testing.T) {
	c := fourBlocks(t)
	if err := verify(c, fileBlocks); !errors.Is(err, io.EOF) {
		t.Errorf("got %v, want io.EOF", err)
	}
	wantCached(t, c)
}
