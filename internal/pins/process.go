package pins

import (
	"errors"
	"iter"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/mcapool/mcapool/mpool"
)

// The process keeps a list of all tables and guards, because one pool may pin
// another's memory and all pools share the memlock limit.

// weakList lets its items be collected, and forgets them then. It is copied on each change,
// so a caller can range over it without the lock.
type weakList[T any] struct {
	mu    sync.Mutex
	items []weak.Pointer[T]
}

func (l *weakList[T]) all() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		l.mu.Lock()
		items := l.items
		l.mu.Unlock()
		for _, item := range items {
			if v := item.Value(); v != nil && !yield(v) {
				return
			}
		}
	}
}

func (l *weakList[T]) add(v *T) {
	item := weak.Make(v)
	runtime.AddCleanup(v, l.forget, item)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, item) // no reader's slice reaches that far
}

func (l *weakList[T]) remove(v *T) { l.forget(weak.Make(v)) }

func (l *weakList[T]) forget(item weak.Pointer[T]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.items, item); i >= 0 {
		l.items = slices.Concat(l.items[:i], l.items[i+1:])
	}
}

var (
	tables weakList[Table]
	guards weakList[Guard]

	// keepAlive keeps Go memory that could not be unpinned from being used again.
	keepAlive sync.Map

	evicted atomic.Uint64 // counts the evictions of all tables
)

// pinning keeps the open tables that have pins, even of pools that are dropped. A device
// may use that memory, and another pool may want the pins ended.
var pinning = struct {
	sync.Mutex
	tables map[*Table]struct{}
}{tables: map[*Table]struct{}{}}

// addBytes counts bytes that have been pinned, or unpinned if it is negative.
func (t *Table) addBytes(bytes int) {
	pinning.Lock()
	defer pinning.Unlock()
	if t.bytes.Add(int64(bytes)) > 0 && !t.left {
		pinning.tables[t] = struct{}{}
	} else {
		delete(pinning.tables, t)
	}
}

// leave takes t out of the process's lists.
func (t *Table) leave() {
	tables.remove(t)
	pinning.Lock()
	defer pinning.Unlock()
	t.left = true
	delete(pinning.tables, t)
}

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
	for t := range tables.all() {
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
	for other := range tables.all() {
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
	for t := range tables.all() {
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
		for other := range tables.all() {
			if other != t {
				other.mu.Lock()
				other.keepError(other.dropWithin(e))
				other.unlock()
			}
		}
		return nil
	})
}
