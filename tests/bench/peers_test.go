package bench

import (
	"fmt"
	"math/bits"
	"os"
	"runtime"
	"sync"
	"testing"
	"unsafe"

	"github.com/bytedance/gopkg/lang/mcache"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/plugin"
	"github.com/mcapool/mcapool/mpool/sm"
)

// A contender has its own copy of each timed loop, so that the harness adds no
// indirect call to an operation and a peer's calls can be inlined.
type contender interface {
	// cycle allocates, touches and frees n times.
	cycle(n, size int) error

	// churner returns an empty table of live blocks. Replace carries out each
	// move in it, and release frees what is left.
	churner() (replace func([]move) error, release func() error)
}

// A move frees the block in a slot, if there is one, and puts a new one there.
type move struct{ slot, size int32 }

// eachContender runs f on every contender. Room is the size of a pool that
// must have one.
func eachContender(b *testing.B, room int, f func(*testing.B, contender)) {
	b.Helper()
	b.Run("pool=syncpool", func(b *testing.B) { f(b, new(syncPool)) })
	b.Run("pool=mcache", func(b *testing.B) { f(b, mCache{}) })
	b.Run("pool=anon", func(b *testing.B) {
		p, err := anon.Open(anon.Options{})
		f(b, opened(b, p, err))
	})
	b.Run("pool=sm", func(b *testing.B) {
		p, err := sm.Open(sm.Options{Name: fmt.Sprint("bench-", os.Getpid()), Size: room})
		f(b, opened(b, p, err))
	})
	b.Run("pool=plugin", func(b *testing.B) {
		if runtime.GOOS != "linux" {
			b.Skip("plugins need Linux")
		}
		path, err := memfdPlugin()
		if err != nil {
			b.Fatal(err)
		}
		p, err := plugin.Open(plugin.Options{Path: path})
		f(b, opened(b, p, err))
	})
	b.Run("pool=make", func(b *testing.B) { f(b, goHeap{}) })
	b.Run("pool=malloc", func(b *testing.B) {
		if !haveMalloc {
			b.Skip("malloc needs cgo: install a C compiler and set CGO_ENABLED=1")
		}
		f(b, cHeap{})
	})
}

func touch(mem []byte) {
	mem[0] = 1
	mem[len(mem)-1] = 1
}

type ours struct{ pool mpool.Mpool }

func opened(b *testing.B, p mpool.Mpool, err error) ours {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		if err := p.Finalize(); err != nil {
			b.Error(err)
		}
	})
	return ours{p}
}

func (o ours) cycle(n, size int) error {
	for range n {
		b, err := o.pool.Alloc(size, 0)
		if err != nil {
			return err
		}
		touch(b.Bytes())
		if err := o.pool.Free(b); err != nil {
			return err
		}
	}
	return nil
}

func (o ours) churner() (func([]move) error, func() error) {
	live := make([]mpool.Buffer, liveBlocks)
	replace := func(moves []move) error {
		for _, m := range moves {
			if err := o.pool.Free(live[m.slot]); err != nil {
				return err
			}
			b, err := o.pool.Alloc(int(m.size), 0)
			if err != nil {
				return err
			}
			touch(b.Bytes())
			live[m.slot] = b
		}
		return nil
	}
	return replace, func() error {
		for _, b := range live {
			if err := o.pool.Free(b); err != nil {
				return err
			}
		}
		return nil
	}
}

// syncPool has a sync.Pool for each power of two. It stores the pointer to a
// block's first byte, which unlike a *[]byte needs no header to be allocated or
// loaded. The smallest class is a cache line, so goroutines share none.
type syncPool struct{ classes [32]sync.Pool }

func class(size int) int { return bits.Len(uint(size-1) | 63) }

func (p *syncPool) get(size int) []byte {
	c := class(size)
	if first, ok := p.classes[c].Get().(*byte); ok {
		return unsafe.Slice(first, size)
	}
	return make([]byte, size, 1<<c)
}

func (p *syncPool) put(mem []byte) { p.classes[class(len(mem))].Put(unsafe.SliceData(mem)) }

func (p *syncPool) cycle(n, size int) error {
	for range n {
		mem := p.get(size)
		touch(mem)
		p.put(mem)
	}
	return nil
}

func (p *syncPool) churner() (func([]move) error, func() error) {
	live := make([][]byte, liveBlocks)
	replace := func(moves []move) error {
		for _, m := range moves {
			if old := live[m.slot]; old != nil {
				p.put(old)
			}
			mem := p.get(int(m.size))
			touch(mem)
			live[m.slot] = mem
		}
		return nil
	}
	return replace, leaveToCollector
}

func leaveToCollector() error { return nil }

// mCache is bytedance/gopkg's mcache, which has no settings. It is called directly.
type mCache struct{}

func (mCache) cycle(n, size int) error {
	for range n {
		mem := mcache.Malloc(size)
		touch(mem)
		mcache.Free(mem)
	}
	return nil
}

func (mCache) churner() (func([]move) error, func() error) {
	live := make([][]byte, liveBlocks)
	replace := func(moves []move) error {
		for _, m := range moves {
			if old := live[m.slot]; old != nil {
				mcache.Free(old)
			}
			mem := mcache.Malloc(int(m.size))
			touch(mem)
			live[m.slot] = mem
		}
		return nil
	}
	return replace, leaveToCollector
}

type goHeap struct{}

// heapBytes is not inlined, or a small slice could stay on the stack.
//
//go:noinline
func heapBytes(size int) []byte { return make([]byte, size) }

func (goHeap) cycle(n, size int) error {
	for range n {
		touch(heapBytes(size))
	}
	return nil
}

func (goHeap) churner() (func([]move) error, func() error) {
	live := make([][]byte, liveBlocks)
	replace := func(moves []move) error {
		for _, m := range moves {
			mem := make([]byte, m.size)
			touch(mem)
			live[m.slot] = mem
		}
		return nil
	}
	return replace, leaveToCollector
}

type cHeap struct{}

func (cHeap) cycle(n, size int) error {
	for range n {
		mem := malloc(size)
		touch(mem)
		free(mem)
	}
	return nil
}

func (cHeap) churner() (func([]move) error, func() error) {
	live := make([][]byte, liveBlocks)
	replace := func(moves []move) error {
		for _, m := range moves {
			free(live[m.slot])
			mem := malloc(int(m.size))
			touch(mem)
			live[m.slot] = mem
		}
		return nil
	}
	return replace, func() error {
		for _, mem := range live {
			free(mem)
		}
		return nil
	}
}
