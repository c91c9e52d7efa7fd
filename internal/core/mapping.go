package core

import (
	"errors"
	"fmt"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/pins"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/internal/sys/libc"
	"github.com/mcapool/mcapool/mpool"
)

// A Mapping is a region that a pool has mapped, and its pin if it has one.
type Mapping struct {
	Data []byte // the part of the region that the pool asked for

	pool     *Pool
	region   Region
	pin      *pins.Pin
	external *pins.ExternalPin // set if the pin is another process's
}

// MapRegion maps a region for a heap to cut up. Unless the pool is Paged it is committed
// whole, and its pin serves Register too.
func (p *Pool) MapRegion(size int) (*Mapping, error) {
	m, err := p.mapSource(size, format.MaxAlign)
	if err != nil || p.Paged() {
		return m, err
	}
	return m.commitAndPin(size, true)
}

// MapSegment is MapRegion for a SharedSource. It maps all that the segment can grow to, unless
// it is to be pinned: then its pages must stay from when they are committed, and so must its size.
func (p *Pool) MapSegment(size func() int, greatest int) (*Mapping, error) {
	if p.Paged() {
		return p.MapRegion(greatest)
	}
	if source, shared := p.Source.(SharedSource); shared && p.PinAll {
		if err := source.KeepPages(); err != nil {
			return nil, err
		}
	}
	return p.MapRegion(size())
}

// MapBuffer maps and commits a region for one buffer, and pins only that buffer.
func (p *Pool) MapBuffer(size, align int) (*Mapping, error) {
	m, err := p.mapSource(sys.RoundUp(size, p.PageSize), align)
	if err != nil {
		return nil, err
	}
	return m.commitAndPin(size, false)
}

// mapSource does not trust the source's answer.
func (p *Pool) mapSource(size, align int) (*Mapping, error) {
	if p.waiting.closed.Load() { // Finalize waits for an attempt, which may ask many times
		return nil, ErrClosed
	}
	align = max(align, p.PageSize)
	region, err := p.Map(size, align)
	if err != nil {
		return nil, classify(err)
	}
	if addr := raw.Addr(region.Bytes); len(region.Bytes) < size || addr%uintptr(align) != 0 {
		err := fmt.Errorf("%w: the source %T was asked for %s at a multiple of %s, and returned %s at %#x: "+
			"mmap aligns only to a page, so map over a region from base.Anonymous with MAP_FIXED",
			mpool.ErrCorrupt, p.Source, quantity.Bytes(size), quantity.Bytes(align), quantity.Bytes(len(region.Bytes)), addr)
		return nil, errors.Join(err, p.Unmap(region))
	}
	if err := p.place(region.Bytes[:size]); err != nil {
		return nil, errors.Join(err, p.Unmap(region))
	}
	m := &Mapping{pool: p, region: region, Data: region.Bytes[:size]}
	p.Pins.Guard.Watch(m.Data)
	return m, nil
}

// classify makes a shortage that a source reports as the system's error match
// mpool.ErrNoMemory, on which the pool and its callers act.
func classify(err error) error {
	if sys.Shortage(err) && !errors.Is(err, mpool.ErrNoMemory) {
		return fmt.Errorf("%w: %w", mpool.ErrNoMemory, err)
	}
	return err
}

// place gives a new region the pool's NUMA policy.
func (p *Pool) place(mem []byte) error {
	// A segment has pages before it is a pool, so its source does the placing.
	if _, shared := p.Source.(SharedSource); shared || !p.Placement.IsSet() {
		return nil
	}
	if p.Commit != nil {
		return p.Placement.Apply(mem)
	}
	return p.Placement.Move(mem, p.PageSize)
}

// commitAndPin commits the region, and pins its first size bytes if the pool pins its
// memory. On failure the region is unmapped.
func (m *Mapping) commitAndPin(size int, servesRegister bool) (*Mapping, error) {
	p, mem := m.pool, m.Data[:size]
	err := m.Commit(0, len(m.Data))
	switch {
	case err != nil:
	case p.PinAll && servesRegister:
		m.pin, err = p.Pins.PinRegion(mem, p.Access)
	case p.PinAll:
		m.pin, err = p.Pins.PinBuffer(mem, p.Access)
	case p.External != nil:
		var made pins.ExternalPin
		if made, err = p.External.PinExternal(m.region.Native, size, p.Access); err == nil {
			m.external, err = p.Pins.AddExternal(made, mem, p.Access, servesRegister)
		}
		if err == nil {
			m.pin = m.external.Pin
		}
	}
	if err != nil {
		return nil, errors.Join(err, m.Unmap())
	}
	return m, nil
}

// Lost reports whether the process that pinned the region has died.
func (m *Mapping) Lost() bool { return m.external != nil && m.external.Lost().Load() }

// Keys returns nil unless the region is pinned.
func (m *Mapping) Keys() *raw.Keys {
	if m.pin == nil {
		return nil
	}
	return &m.pin.Keys
}

// Commit backs whole pages.
func (m *Mapping) Commit(offset, size int) error {
	if m.pool.Commit == nil {
		return nil
	}
	return classify(m.pool.Commit(m.region, offset, size))
}

// Release reports whether the pages went. Pinned ones stay: a device would go on using the old ones.
func (m *Mapping) Release(offset, size int) (bool, error) {
	if m.pool.Release == nil || m.pin != nil {
		return false, nil
	}
	libc.Invalidate(m.region.Bytes[offset:][:size]) // as in unmap
	m.keepReleased(offset)
	m.keepReleased(offset + size)
	err := m.pool.Release(m.region, offset, size)
	if errors.Is(err, ErrPagesKept) {
		return false, nil
	}
	return err == nil, err
}

// CanCut reports whether Cut may be called. A source that has a value of its own for the
// region, as a plugin has, would go on holding all of it.
func (m *Mapping) CanCut() bool {
	_, divisible := m.pool.Source.(Divisible)
	return divisible && m.pin == nil && m.region.Native == nil
}

// Cut unmaps all but the first size bytes, which are whole pages. No pin may reach the region.
func (m *Mapping) Cut(size int) error {
	guard, tail := &m.pool.Pins.Guard, m.region.Bytes[size:]
	guard.Unwatch(m.Data)
	pins.Unmapping(tail)
	err := sys.Unmap(tail)
	if err == nil {
		m.Data, m.region.Bytes = m.Data[:size], m.region.Bytes[:size]
	}
	guard.Watch(m.Data)
	return err
}

// keepReleased is for the edge of a hole. If that lies within a transparent huge page, the
// kernel would fill the hole in again. Telling it not to splits the mapping, and a process
// may have only so many, so that is done for a whole zone of the region at a time.
func (m *Mapping) keepReleased(edge int) {
	const zones = 32
	hugePage := sys.PageSize / 8 * sys.PageSize // what one page table maps
	_, shared := m.pool.Source.(SharedSource)   // see peer.Settings.HugePageSize
	if shared || m.pool.Opaque() || m.pool.PageSize > sys.PageSize || (raw.Addr(m.Data)+uintptr(edge))%uintptr(hugePage) == 0 {
		return
	}
	zone := sys.RoundUp((len(m.Data)+zones-1)/zones, format.MaxAlign)
	from := min(edge, len(m.Data)-1) / zone * zone
	sys.AvoidHugePages(m.Data[from:min(from+zone, len(m.Data))])
}

// Registered reports whether a caller's registration has the region's keys.
func (m *Mapping) Registered() bool { return m.pin != nil && m.pin.Registered() }

// Unpin ends the pin, if there is one.
func (m *Mapping) Unpin() error {
	if m.pin == nil {
		return nil
	}
	unpin := m.pin.Unpin
	if m.external != nil {
		unpin = m.external.Unpin
	}
	err := unpin()
	if err == nil {
		m.pin = nil
	}
	return err
}

// detach ends all that refers to the region's pages.
func (m *Mapping) detach() error {
	pins.Unmapping(m.region.Bytes)
	return m.Unpin()
}

// Unmap keeps a region that cannot be unpinned, so that its address is not used again.
func (m *Mapping) Unmap() error {
	m.pool.Pins.Guard.Unwatch(m.Data)
	if err := m.detach(); err != nil {
		return err
	}
	return m.unmap()
}

// unmap allows for a source from elsewhere, whose system calls no registration cache sees.
func (m *Mapping) unmap() error {
	libc.Invalidate(m.region.Bytes)
	return m.pool.Unmap(m.region)
}
