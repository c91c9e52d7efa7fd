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
	guards roster[*guard]

	// stranded keeps Go memory that could not be unpinned from being used again.
	stranded roster[*byte]

	evicted atomic.Uint64 // counts the evictions of all tables
)

// withRoom calls pin, and again while the memlock limit is in the way and idle
// pins have been evicted. The caller holds no table's lock.
func withRoom(bytes int, pin func() error) error {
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
		if evicted.Load() == before {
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
		t.mu.Unlock()
	}
}

// Registered reports whether a key that some pool's Register gave out, has
// cached or could not end, reaches into mem.
func Registered(mem []byte) bool {
	return slices.ContainsFunc(tables.list(), func(t *Table) bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		for p := range t.all {
			if p.overlaps(extentOf(mem)) && (p.kind != region || p.inUse()) {
				return true
			}
		}
		return slices.ContainsFunc(t.stuck, extentOf(mem).overlaps)
	})
}

// OnStuck has f told of memory that any pool fails to unpin, until t is closed.
// It may be called under a table's lock.
func (t *Table) OnStuck(f func(mem []byte)) { t.onStuck.Store(&f) }

func announceStuck(mem []byte) {
	for _, t := range tables.list() {
		if f := t.onStuck.Load(); f != nil {
			(*f)(mem)
		}
	}
}

// Unmapping withdraws every declaration that overlaps memory which is about to go.
func Unmapping(mem []byte) {
	for _, t := range tables.list() {
		t.mu.Lock()
		t.note(t.withdraw(extentOf(mem)))
		t.mu.Unlock()
	}
}

// Keeper holds on to pages that other processes could release.
type Keeper interface {
	KeepPages() error
	AllowRelease() error
}

type guard struct {
	extent
	mu     sync.Mutex
	keeper Keeper // nil once lifted
}

// Guard has keeper keep its pages while any pin overlaps mem, until lift is called.
func Guard(mem []byte, keeper Keeper) (lift func()) {
	g := &guard{extent: extentOf(mem), keeper: keeper}
	guards.add(g)
	return func() {
		guards.remove(g)
		g.mu.Lock()
		defer g.mu.Unlock()
		g.keeper = nil
	}
}

func (g *guard) call(method func(Keeper) error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.keeper == nil {
		return nil
	}
	return method(g.keeper)
}

// enterGuards is called before e is pinned, and leave after it is unpinned.
func enterGuards(e extent) (leave func(), err error) {
	var entered []*guard
	leave = func() {
		for _, g := range entered {
			// A failure only keeps peers from trimming until this one next pins, trims
			// or leaves. Reported, it would pass for a pin that has not ended.
			_ = g.call(Keeper.AllowRelease)
		}
	}
	for _, g := range guards.list() {
		if g.overlaps(e) {
			if err := g.call(Keeper.KeepPages); err != nil {
				leave()
				return nil, err
			}
			entered = append(entered, g)
		}
	}
	return leave, nil
}
