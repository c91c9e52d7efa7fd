// Package pins keeps a pool's registrations.
package pins

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// Pinner pins memory. Unpin undoes the Pin that returned it.
type Pinner func(mem []byte, access mpool.Access) (keys raw.Keys, unpin func() error, err error)

// Table tracks what one pool has pinned.
type Table struct {
	pinner Pinner
	bytes  atomic.Int64

	mu      sync.Mutex
	closed  error
	tickets uint64
	live    map[uint64]*Pin
}

// Pin is one pinned range.
type Pin struct {
	raw.Keys
	table *Table
	mem   []byte // also keeps Go memory alive
	unpin func() error
}

// NewTable returns an empty table.
func NewTable(pinner Pinner) *Table { return &Table{pinner: pinner, live: map[uint64]*Pin{}} }

const allAccess = mpool.LocalWrite | mpool.RemoteRead | mpool.RemoteWrite | mpool.RemoteAtomic

// Complete checks a set of rights and adds those that it implies.
func Complete(access mpool.Access) (mpool.Access, error) {
	if access&^allAccess != 0 {
		return 0, fmt.Errorf("%w: access %v has unknown bits: combine mpool's Access constants", mpool.ErrInvalid, access)
	}
	if access&(mpool.RemoteWrite|mpool.RemoteAtomic) != 0 {
		access |= mpool.LocalWrite
	}
	return access, nil
}

// Pin pins the pool's own memory.
func (t *Table) Pin(mem []byte, access mpool.Access) (*Pin, error) {
	keys, unpin, err := t.pinner(mem, access)
	if err != nil {
		return nil, err
	}
	t.bytes.Add(int64(len(mem)))
	keys.Owner = t
	return &Pin{Keys: keys, table: t, mem: mem, unpin: unpin}, nil
}

// Unpin ends a pin. After an error the bytes still count as pinned.
func (p *Pin) Unpin() error {
	if err := p.unpin(); err != nil {
		return fmt.Errorf("unpinning %s at %#x: %w", quantity.Bytes(len(p.mem)), raw.Addr(p.mem), err)
	}
	p.table.bytes.Add(-int64(len(p.mem)))
	return nil
}

// Bytes returns how much is pinned.
func (t *Table) Bytes() int64 { return t.bytes.Load() }

// Register implements mpool.Mpool.
func (t *Table) Register(mem []byte, access mpool.Access) (mpool.Registration, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed != nil {
		return mpool.Registration{}, t.closed
	}
	if len(mem) == 0 {
		return mpool.Registration{}, fmt.Errorf("%w: there is nothing to register in an empty slice", mpool.ErrInvalid)
	}
	access, err := Complete(access)
	if err != nil {
		return mpool.Registration{}, err
	}
	p, err := t.Pin(mem, access)
	if err != nil {
		return mpool.Registration{}, err
	}
	t.tickets++
	t.live[t.tickets] = p
	return raw.Registration{Addr: raw.Addr(mem), Size: len(mem), Keys: &p.Keys, Ticket: t.tickets}.Public(), nil
}

// Deregister implements mpool.Mpool.
func (t *Table) Deregister(registration mpool.Registration) error {
	r := raw.OpenRegistration(registration)
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.closed != nil:
		return t.closed
	case r.Keys == nil || r.Keys.Owner != t:
		return fmt.Errorf("%w: the registration at %#x is not this pool's: give it to the pool whose Register returned it", mpool.ErrInvalid, r.Addr)
	case r.Ticket == 0:
		return fmt.Errorf("%w: the registration at %#x is a buffer's own: free the buffer instead", mpool.ErrInvalid, r.Addr)
	}
	p, ok := t.live[r.Ticket]
	if !ok {
		return fmt.Errorf("%w: the registration at %#x was already deregistered", mpool.ErrStale, r.Addr)
	}
	delete(t.live, r.Ticket)
	return p.Unpin()
}

// Overlaps reports whether a caller's registration reaches into mem.
func (t *Table) Overlaps(mem []byte) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.live {
		if raw.Addr(p.mem) < raw.Addr(mem)+uintptr(len(mem)) && raw.Addr(mem) < raw.Addr(p.mem)+uintptr(len(p.mem)) {
			return true
		}
	}
	return false
}

// Close ends the callers' registrations, and answers later calls with closed.
func (t *Table) Close(closed error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = closed
	var errs []error
	for _, p := range t.live {
		errs = append(errs, p.Unpin())
	}
	t.live = nil
	return errors.Join(errs...)
}
