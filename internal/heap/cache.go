package heap

import (
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
)

// A cache belongs to whichever goroutine has locked its P. The race detector
// does not know that, so the functions that touch one are go:norace, and tell it
// about each region that they learn of through a cache.
type cache struct {
	bins   [format.NumClasses]bin
	recent *region // where FreeSlice looks first

	// busy is a lock on the bins' bounds, and on their hints other than the top one. The
	// P's owner only tries it, since it must not block.
	busy atomic.Bool
	// active is set if a bin may be open, or have a cached block.
	active atomic.Bool
}

// bin is &c.bins[class] for a class that is known to be valid.
func (c *cache) bin(class format.Class) *bin {
	return (*bin)(unsafe.Add(unsafe.Pointer(c), uintptr(class)*unsafe.Sizeof(bin{})))
}

// caches is a table of them by P. It only grows, and count follows table.
type caches struct {
	count atomic.Uintptr
	table atomic.Pointer[atomic.Pointer[cache]] // its first element
}

// of returns P's cache, or nil if it has none yet or the heap is closed.
func (t *caches) of(p int) *cache {
	if uintptr(p) >= t.count.Load() {
		return nil
	}
	return (*atomic.Pointer[cache])(unsafe.Add(unsafe.Pointer(t.table.Load()), p*8)).Load()
}

// all is for a caller that holds Heap.cacheMu.
func (t *caches) all() []atomic.Pointer[cache] { return unsafe.Slice(t.table.Load(), t.count.Load()) }

// lockCache locks the goroutine's P and returns its cache. If the pool is closed it
// returns nil, and the P is not locked.
func (h *Heap) lockCache() *cache {
	for {
		p := proc.LockP()
		if c := h.caches.of(p); c != nil {
			return c
		}
		proc.UnlockP()
		if !h.addCache(p) {
			return nil
		}
	}
}

// lockCacheFor is lockCache for work on b, which it checks to be of this heap.
func (h *Heap) lockCacheFor(b raw.Buffer) (*cache, error) {
	c := h.lockCache()
	if c == nil {
		return nil, core.ErrClosed
	}
	if !h.owns(b) {
		proc.UnlockP()
		return nil, core.NotOwned(b)
	}
	return c, nil
}

// lockBins is lockCache that takes cache.busy too.
func (h *Heap) lockBins() *cache {
	for {
		if c := h.lockCache(); c == nil || c.tryLock() {
			return c
		}
		proc.UnlockP()
		runtime.Gosched()
	}
}

func (c *cache) tryLock() bool { return c.busy.CompareAndSwap(false, true) }
func (c *cache) unlock()       { c.busy.Store(false) }

func (h *Heap) addCache(p int) bool {
	h.cacheMu.Lock()
	defer h.cacheMu.Unlock()
	if h.Closed.Load() {
		return false
	}
	if old := h.caches.all(); p >= len(old) {
		table := make([]atomic.Pointer[cache], max(p+1, runtime.GOMAXPROCS(0)))
		for i := range old {
			table[i].Store(old[i].Load())
		}
		h.caches.table.Store(&table[0])
		h.caches.count.Store(uintptr(len(table)))
	}
	if h.caches.of(p) == nil {
		h.caches.all()[p].Store(new(cache))
	}
	return true
}

// dropCaches empties and forgets the caches, and returns when no goroutine still uses one.
func (h *Heap) dropCaches() {
	h.cacheMu.Lock()
	defer h.cacheMu.Unlock()
	var dropped []*cache
	for i := range h.caches.all() {
		if c := h.caches.all()[i].Swap(nil); c != nil {
			dropped = append(dropped, c)
		}
	}
	proc.Quiesce()
	for _, c := range dropped {
		c.drain()
	}
}

// flushCaches makes the blocks that Ps have cached free for all. Whoever caches one
// after that wakes the waiters.
//
// It waits for no P. As in Cilk's work-stealing deque, the owner moves a bin's top and then
// reads its bounds, while this closes the bounds and then reads the top, so one of the
// two sees the other. The barrier stands for the fence that the owner leaves out.
func (h *Heap) flushCaches() {
	if h.cached == 0 {
		return
	}
	h.cacheMu.Lock()
	defer h.cacheMu.Unlock()
	closed := make([]*cache, 0, 16)
	for p := range h.caches.all() {
		if c := h.caches.of(p); c != nil && c.active.Load() {
			c.close()
			closed = append(closed, c)
		}
	}
	own := h.caches.of(proc.LockP()) // its earlier users have left it, so it needs no barrier
	proc.UnlockP()
	if len(closed) > 1 || len(closed) == 1 && closed[0] != own {
		proc.Barrier()
	}
	for _, c := range closed {
		c.drain()
		c.unlock()
	}
}

// close takes c.busy, and sends every call on c to the slow path.
func (c *cache) close() {
	for !c.tryLock() {
		runtime.Gosched()
	}
	c.active.Store(false)
	for i := range c.bins {
		c.bins[i].close()
	}
}

func (c *cache) drain() {
	for i := range c.bins {
		c.bins[i].drain()
	}
}

// raced is for a goroutine that has moved a bin's top as flushCaches closed it, and so
// may have left a block there. It unlocks the P.
func (h *Heap) raced(c *cache) {
	c.active.Store(true)
	h.unlockCache(h.wakeWord.Disarm())
}
