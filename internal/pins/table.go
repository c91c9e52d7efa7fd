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
	recent     atomic.Pointer[recent]
	pinner     Pinner
	limits     Limits
	_          [64]byte
	clock      uint64 // orders releases; goroutines race on it, which only blurs that order
	_          [64]byte
	bytes      atomic.Int64
	left       bool // under pinning
	onLost     atomic.Pointer[func()]
	onShortage atomic.Pointer[func() (bool, error)]

	mu       sync.Mutex
	closed   error
	all      map[*Pin]struct{} // every pin except those from PinBuffer
	regions  disjoint[*Pin]
	local    [mpool.LocalWrite + 1]pinList // by rights
	remote   map[remoteKey]*Pin
	declared disjoint[[]byte]
	idle     queue
	cached   Limits              // what the limits are compared with
	overflow map[uint64]struct{} // the tickets of registrations that have no slot
	serial   uint64              // of the last such ticket
	victim   int                 // the entry of a full set that remember replaces next
	deferred []func() error      // work that must wait until mu is released
	failures []error             // of unpins that no call could report

	granted, misses, evictions int64 // granted leaves out the acquisitions of the pins in all

	Mlocks bool // the pinner is mlock; set before the first Register

	Guard Guard // of the pool's own blocks; it is closed after the table
}

type remoteKey struct {
	extent
	access mpool.Access
}

// NewTable returns an empty table, which must be closed.
func NewTable(pinner Pinner, limits Limits) *Table {
	t := &Table{
		pinner: pinner, limits: limits,
		all: map[*Pin]struct{}{}, remote: map[remoteKey]*Pin{}, overflow: map[uint64]struct{}{},
	}
	t.recent.Store(newRecent(0))
	t.Guard.blocks = map[uintptr]*block{}
	tables.add(t)
	guards.add(&t.Guard)
	return t
}

// PinRegion pins memory that the pool cuts into buffers. Register finds it.
func (t *Table) PinRegion(mem []byte, access mpool.Access) (*Pin, error) {
	p, err := t.PinBuffer(mem, access)
	if err == nil {
		t.addRegion(p)
	}
	return p, err
}

func (t *Table) addRegion(p *Pin) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed == nil {
		t.all[p] = struct{}{}
		t.list(p)
	}
}

// PinBuffer pins memory that may be freed at any time, so Register does not find it.
func (t *Table) PinBuffer(mem []byte, access mpool.Access) (*Pin, error) {
	p := t.newPin(mem, access, region)
	if err := t.withRoom(len(mem), p.begin); err != nil {
		return nil, err
	}
	return p, nil
}

// Unpin ends a pin from PinRegion or PinBuffer.
func (p *Pin) Unpin() error {
	t := p.table
	t.mu.Lock()
	if _, ok := t.all[p]; ok {
		p.closeIfIdle()
		t.forget(p)
	}
	t.mu.Unlock()
	return p.end()
}

// Registered reports whether a registration has the keys of a pin from PinRegion.
func (p *Pin) Registered() bool {
	t := p.table
	t.mu.Lock()
	defer t.mu.Unlock()
	return p.listed && t.closed == nil && p.inUse()
}

func (t *Table) newPin(mem []byte, access mpool.Access, k kind) *Pin {
	return &Pin{extent: extentOf(mem), access: access, kind: k, table: t, mem: mem, place: -1}
}

// unlock releases t.mu, and then runs t.deferred, which may take any table's lock.
func (t *Table) unlock() {
	if err := t.unlockAndFinish(); err != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.keepError(err)
	}
}

func (t *Table) unlockAndFinish() (err error) {
	deferred := t.deferred
	t.deferred = nil
	t.mu.Unlock()
	for _, f := range deferred {
		err = errors.Join(err, f())
	}
	return err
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
		t.local[p.access].insert(p)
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
		t.local[p.access].remove(p)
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
	t.granted += p.acquisitions()
}

// drop unlists a pin of the caller's memory, and ends it if it is idle.
func (t *Table) drop(p *Pin) error {
	t.unlist(p)
	if !p.closeIfIdle() {
		return nil
	}
	t.forget(p)
	return p.end()
}

// keepError saves an error for the next Trim or Close to report.
func (t *Table) keepError(err error) {
	const most = 10
	if err != nil && len(t.failures) < most {
		t.failures = append(t.failures, err)
	}
}

// AddStats fills in the statistics of pins and the cache.
func (t *Table) AddStats(stats *mpool.Stats) {
	t.mu.Lock()
	defer t.mu.Unlock()
	granted := t.granted
	for p := range t.all {
		granted += p.acquisitions()
	}
	stats.PinnedBytes = t.bytes.Load()
	stats.CacheHits, stats.CacheMisses, stats.CacheEvictions = granted-t.misses, t.misses, t.evictions
}

// Close ends the callers' registrations, and answers later calls with closed.
// The pool still has its own pins to end.
func (t *Table) Close(closed error) error {
	t.leave()
	t.mu.Lock()
	t.closed = closed
	errs := t.failures
	for p := range t.all {
		for i := range p.slots {
			p.slots[i].Or(slotClosed)
		}
		if p.kind != region {
			errs = append(errs, p.end())
		}
	}
	t.all, t.regions, t.remote, t.declared, t.idle = nil, nil, nil, nil, nil
	clear(t.local[:])
	return errors.Join(errors.Join(errs...), t.unlockAndFinish())
}
