package base

import (
	"errors"
	"fmt"

	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/internal/pins"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/internal/sys/libc"
	"github.com/mcapool/mcapool/mpool"
)

// mapping is a region that a pool has mapped, and its pin if it has one. It
// implements heap.Backing.
type mapping struct {
	core   *core
	region Region
	data   []byte // the part of the region that the pool asked for
	pin    *pins.Pin
	loan   *pins.Loan // set if the pin is another process's
}

// mapRegion maps a region, and does not trust the source's answer.
func (c *core) mapRegion(size, align int) (*mapping, error) {
	align = max(align, c.pageSize)
	region, err := c.source.Map(size, align)
	if err != nil {
		return nil, classify(err)
	}
	if addr := raw.Addr(region.Bytes); len(region.Bytes) < size || addr%uintptr(align) != 0 {
		err := fmt.Errorf("%w: the source %T was asked for %s at a multiple of %s, and returned %s at %#x: "+
			"mmap aligns only to a page, so map over a region from base.Anonymous with MAP_FIXED",
			mpool.ErrCorrupt, c.source, quantity.Bytes(size), quantity.Bytes(align), quantity.Bytes(len(region.Bytes)), addr)
		return nil, errors.Join(err, c.source.Unmap(region))
	}
	if err := c.place(region.Bytes[:size]); err != nil {
		return nil, errors.Join(err, c.source.Unmap(region))
	}
	m := &mapping{core: c, region: region, data: region.Bytes[:size]}
	c.pins.Guard.Watch(m.data)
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
func (c *core) place(mem []byte) error {
	// A segment has pages before it is a pool, so its source does the placing.
	if _, shared := c.source.(heap.Sharer); shared || !c.placement.IsSet() {
		return nil
	}
	if _, empty := c.source.(Pager); empty {
		return c.placement.Apply(mem)
	}
	return c.placement.Move(mem)
}

// settle commits the first size bytes, and pins the first pinned of them if the
// pool has a registrar. On failure the region is unmapped.
func (m *mapping) settle(size, pinned int, pin func([]byte, mpool.Access) (*pins.Pin, error)) error {
	err := m.Commit(0, size)
	if options := m.core.options; err == nil && options.Registrar != nil {
		m.pin, err = pin(m.region.Bytes[:pinned], options.Access)
	}
	if err == nil && m.core.borrower != nil {
		err = m.borrow(pinned)
	}
	if err != nil {
		return errors.Join(err, m.Unmap())
	}
	return nil
}

// borrow has the source pin the first size bytes.
func (m *mapping) borrow(size int) error {
	c := m.core
	offer, err := c.borrower.Borrow(m.region.Native, size, c.options.Access)
	if err != nil {
		return err
	}
	if m.loan, err = c.pins.Accept(offer, m.region.Bytes[:size], c.options.Access, c.options.Allocator != Direct); err == nil {
		m.pin = m.loan.Pin
	}
	return err
}

// A pathFinder is a Source whose files can lose their names, so that Region.Path
// could come to name another file.
type pathFinder interface {
	Path(Region) (string, error)
}

// Path returns the file that holds the region now.
func (m *mapping) Path() (string, error) {
	if finder, ok := m.core.source.(pathFinder); ok {
		return finder.Path(m.region)
	}
	if m.region.Path == "" {
		return "", heap.ErrNoFile
	}
	return m.region.Path, nil
}

func (m *mapping) keys() *raw.Keys {
	if m.pin == nil {
		return nil
	}
	return &m.pin.Keys
}

func (m *mapping) Commit(offset, size int) error {
	if pager, ok := m.core.source.(Pager); ok {
		return classify(pager.Commit(m.region, offset, size))
	}
	return nil
}

// Release leaves pinned pages alone: a device would go on using the old ones.
func (m *mapping) Release(offset, size int) (bool, error) {
	pager, ok := m.core.source.(Pager)
	if !ok || m.pin != nil {
		return false, nil
	}
	libc.Invalidate(m.region.Bytes[offset:][:size]) // as in unmap
	err := pager.Release(m.region, offset, size)
	if errors.Is(err, heap.ErrPagesKept) {
		return false, nil
	}
	return err == nil, err
}

func (m *mapping) Registered() bool { return m.pin != nil && m.pin.Registered() }

func (m *mapping) unpin() error {
	if m.pin == nil {
		return nil
	}
	unpin := m.pin.Unpin
	if m.loan != nil {
		unpin = m.loan.Unpin
	}
	err := unpin()
	if err == nil {
		m.pin = nil
	}
	return err
}

// detach ends all that refers to the region's pages.
func (m *mapping) detach() error {
	pins.Unmapping(m.region.Bytes)
	return m.unpin()
}

// Unmap keeps a region that cannot be unpinned, so that its address is not used again.
func (m *mapping) Unmap() error {
	m.core.pins.Guard.Unwatch(m.data)
	if err := m.detach(); err != nil {
		return err
	}
	return m.unmap()
}

// unmap allows for a source from elsewhere, whose system calls no registration cache sees.
func (m *mapping) unmap() error {
	libc.Invalidate(m.region.Bytes)
	return m.core.source.Unmap(m.region)
}
