package pins

import (
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mcapool/mcapool/mpool"
)

// The process keeps a list of all tables and guards, because one pool may pin
// another's memory and all pools share the memlock limit.

// cowList is a copy-on-write list, so a caller can range over it without the lock.
type cowList[T comparable] struct {
	mu    sync.Mutex
	items []T
}

func (r *cowList[T]) list() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.items
}

func (r *cowList[T]) add(item T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.items = append(slices.Clip(r.items), item)
}

func (r *cowList[T]) remove(item T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.items = slices.DeleteFunc(slices.Clone(r.items), func(m T) bool { return m == item })
}

var (
	tables cowList[*Table]
	guards cowList[*Guard]

	// keepAlive keeps Go memory that could not be unpinned from being used again.
	keepAlive cowList[*byte]

	evicted atomic.Uint64 // counts the evictions of all tables
)

// withRoom calls pin. At the memlock limit it evicts idle pins, or else trims other
// pools, and tries again while that frees anything. The caller holds no table's lock.
func (t *Table) withRoom(bytes int, pin func() error) error {
	// Other calls may take the room each time, so the rounds are bounded. Each
	// asks for twice as much, and the last ones for all there is.
	const rounds = 48
	for round := 0; ; round++ {
		before := evicted.Load()
		err := pin()
		if !errors.Is(err, mpool.ErrNoMemory) || round == rounds {
			return err
		}
		evictAnywhere(bytes)
		if evicted.Load() == before && !t.trimOthers() {
			return err
		}
		bytes = min(bytes, math.MaxInt/2) * 2
	}
}

// evictAnywhere evicts idle pins of any table until it has freed that many bytes.
func evictAnywhere(bytes int) {
	for _, t := range tables.list() {
		if bytes <= 0 {
			return
		}
		t.mu.Lock()
		bytes -= t.evict(bytes)
		t.unlock()
	}
}

// OnShortage has trim called when another pool meets the memlock limit. It ends the pins
// of idle regions and reports whether there were any. Its caller may be mapping a region.
func (t *Table) OnShortage(trim func() (bool, error)) { t.onShortage.Store(&trim) }

func (t *Table) trimOthers() (freed bool) {
	for _, other := range tables.list() {
		if trim := other.onShortage.Load(); other != t && trim != nil {
			trimmed, err := (*trim)()
			freed = freed || trimmed
			other.mu.Lock()
			other.keepError(err)
			other.mu.Unlock()
		}
	}
	return freed
}

// Unmapping ends every declaration that overlaps memory which is about to go.
func Unmapping(mem []byte) {
	for _, t := range tables.list() {
		t.mu.Lock()
		t.keepError(t.undeclare(extentOf(mem)))
		t.unlock()
	}
}

// invalidateEverywhere drops the cached pins that overlap memory which the registrar has refused,
// in every pool. The memory may have become read-only since they were made.
func (t *Table) invalidateEverywhere(e extent) {
	t.keepError(t.dropWithin(e))
	t.deferred = append(t.deferred, func() error {
		for _, other := range tables.list() {
			if other != t {
				other.mu.Lock()
				other.keepError(other.dropWithin(e))
				other.unlock()
			}
		}
		return nil
	})
}
