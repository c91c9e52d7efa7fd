package pins

import (
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mcapool/mcapool/mpool"
)

// One pool may pin another's memory, and the memlock limit is the process's. So
// the tables know of each other.

// roster is a list that is read without holding its lock.
type roster[T comparable] struct {
	mu      sync.Mutex
	members []T
}

func (r *roster[T]) list() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.members
}

func (r *roster[T]) add(member T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.members = append(slices.Clip(r.members), member)
}

func (r *roster[T]) remove(member T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.members = slices.DeleteFunc(slices.Clone(r.members), func(m T) bool { return m == member })
}

var (
	tables roster[*Table]
	guards roster[*Guard]

	// stranded keeps Go memory that could not be unpinned from being used again.
	stranded roster[*byte]

	evicted atomic.Uint64 // counts the evictions of all tables
)

// withRoom calls pin, and again while the memlock limit is in the way and idle
// pins or other pools' idle regions have gone. The caller holds no table's lock.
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
		shedAnywhere(bytes)
		if evicted.Load() == before && !t.trimOthers() {
			return err
		}
		bytes = min(bytes, math.MaxInt/2) * 2
	}
}

// shedAnywhere evicts about the given bytes.
func shedAnywhere(bytes int) {
	for _, t := range tables.list() {
		if bytes <= 0 {
			return
		}
		t.mu.Lock()
		bytes -= t.shed(bytes)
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
			other.note(err)
			other.mu.Unlock()
		}
	}
	return freed
}

// Unmapping withdraws every declaration that overlaps memory which is about to go.
func Unmapping(mem []byte) {
	for _, t := range tables.list() {
		t.mu.Lock()
		t.note(t.withdraw(extentOf(mem)))
		t.unlock()
	}
}

// distrust drops the cached pins that overlap memory which the registrar has refused,
// in every pool. The memory may have become read-only since they were made.
func (t *Table) distrust(e extent) {
	t.note(t.dropWithin(e))
	t.due = append(t.due, func() error {
		for _, other := range tables.list() {
			if other != t {
				other.mu.Lock()
				other.note(other.dropWithin(e))
				other.unlock()
			}
		}
		return nil
	})
}
