package pins

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// Pinner pins memory. Unpin undoes the Pin that returned it.
type Pinner func(mem []byte, access mpool.Access) (keys raw.Keys, unpin func() error, err error)

// Limits bound the pins of declared ranges. Those in use count, but are never
// evicted. 0 is no limit.
type Limits struct{ Bytes, Count int }

// Table tracks what one pool has pinned.
type Table struct {
	recent  atomic.Pointer[recent]
	pinner  Pinner
	limits  Limits
	_       [64]byte
	clock   uint64 // orders releases; goroutines race on it, which only blurs that order
	_       [64]byte
	bytes   atomic.Int64
	onStuck atomic.Pointer[func([]byte)]

	mu       sync.Mutex
	closed   error
	all      map[*Pin]struct{} // but for those that PinBuffer made
	regions  disjoint[*Pin]
	local    disjoint[*Pin]
	remote   map[remoteKey]*Pin
	declared disjoint[[]byte]
	idle     queue
	cached   Limits // what the limits are compared with
	standing map[uint64]struct{}
	serial   uint64
	turn     int      // see remember
	stuck    []extent // of the caller's pins that could not be ended
	failures []error  // of unpins that no call could report

	granted, misses, evictions int64 // granted lacks the seats of pins in all
}

type remoteKey struct {
	extent
	access mpool.Access
}

// NewTable returns an empty table, which must be closed.
func NewTable(pinner Pinner, limits Limits) *Table {
	t := &Table{
		pinner: pinner, limits: limits,
		all: map[*Pin]struct{}{}, remote: map[remoteKey]*Pin{}, standing: map[uint64]struct{}{},
	}
	t.recent.Store(newRecent(0))
	tables.add(t)
	return t
}

// PinRegion pins memory that the pool cuts into buffers. Register finds it.
func (t *Table) PinRegion(mem []byte, access mpool.Access) (*Pin, error) {
	p, err := t.PinBuffer(mem, access)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed == nil {
		t.all[p] = struct{}{}
		t.list(p)
	}
	return p, nil
}

// PinBuffer pins memory that may be freed at any time, so Register does not find it.
func (t *Table) PinBuffer(mem []byte, access mpool.Access) (p *Pin, err error) {
	err = withRoom(len(mem), func() error {
		p, err = t.pin(mem, access, region)
		return err
	})
	return p, err
}

// Unpin ends a pin from PinRegion or PinBuffer.
func (p *Pin) Unpin() error {
	t := p.table
	t.mu.Lock()
	if _, ok := t.all[p]; ok {
		p.shut()
		t.forget(p)
	}
	t.mu.Unlock()
	return p.end()
}

// pin asks the registrar once.
func (t *Table) pin(mem []byte, access mpool.Access, k kind) (*Pin, error) {
	unguard, err := enterGuards(extentOf(mem))
	if err != nil {
		return nil, err
	}
	keys, unpin, err := t.pinner(mem, access)
	if err != nil {
		unguard()
		return nil, err
	}
	t.bytes.Add(int64(len(mem)))
	p := &Pin{Keys: keys, extent: extentOf(mem), access: access, kind: k, table: t, mem: mem, place: -1}
	p.unpin = func() error {
		if err := unpin(); err != nil {
			return err
		}
		unguard()
		return nil
	}
	return p, nil
}

// list lets later calls find p.
func (t *Table) list(p *Pin) {
	p.listed = true
	switch {
	case p.kind == region:
		t.regions.insert(p.extent, p)
	case p.access&remoteAccess != 0:
		t.remote[remoteKey{p.extent, p.access}] = p
	default:
		t.local.insert(p.extent, p)
	}
	if p.kind == declared {
		t.cached.Bytes += p.size()
		t.cached.Count++
		t.idle.add(p)
	}
}

// unlist undoes list. The pin ends with its last registration.
func (t *Table) unlist(p *Pin) {
	p.watched.Store(true)
	if !p.listed {
		return
	}
	p.listed = false
	switch {
	case p.kind == region:
		t.regions.remove(p.extent)
	case p.access&remoteAccess != 0:
		delete(t.remote, remoteKey{p.extent, p.access})
	default:
		t.local.remove(p.extent)
	}
	if p.kind == declared {
		t.cached.Bytes -= p.size()
		t.cached.Count--
		t.idle.remove(p)
	}
}

func (t *Table) forget(p *Pin) {
	t.unlist(p)
	delete(t.all, p)
	t.granted += p.seated()
}

// drop unlists a pin of the caller's memory, and ends it if it is idle.
func (t *Table) drop(p *Pin) error {
	t.unlist(p)
	if !p.shut() {
		return nil
	}
	t.forget(p)
	err := p.end()
	if err != nil {
		t.stuck = append(t.stuck, p.extent)
	}
	return err
}

// note keeps an error for Close.
func (t *Table) note(err error) {
	const most = 10
	if err != nil && len(t.failures) < most {
		t.failures = append(t.failures, err)
	}
}

// AddStats fills in what concerns pins.
func (t *Table) AddStats(stats *mpool.Stats) {
	t.mu.Lock()
	defer t.mu.Unlock()
	granted := t.granted
	for p := range t.all {
		granted += p.seated()
	}
	stats.PinnedBytes = t.bytes.Load()
	stats.CacheHits, stats.CacheMisses, stats.CacheEvictions = granted-t.misses, t.misses, t.evictions
}

// Close ends the callers' registrations, and answers later calls with closed.
// The pool still has its own pins to end.
func (t *Table) Close(closed error) error {
	defer tables.remove(t) // until the pins have ended, Registered must find them
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = closed
	errs := t.failures
	for p := range t.all {
		for i := range p.seats {
			p.seats[i].Or(seatClosed)
		}
		if p.kind != region {
			errs = append(errs, p.end())
		}
	}
	t.all, t.regions, t.local, t.remote, t.declared, t.idle = nil, nil, nil, nil, nil, nil
	return errors.Join(errs...)
}
