package pins

import (
	"errors"
	"fmt"

	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// Register implements mpool.Mpool.
func (t *Table) Register(mem []byte, access mpool.Access) (mpool.Registration, error) {
	want, access := extentOf(mem), implied(access)
	ways := t.recent.Load().ways(want.from)
	for i := range ways {
		if p := ways[i].Load(); p != nil && p.serves(want, access) && len(mem) > 0 && !p.watched.Load() {
			if ticket := p.acquire(); ticket != 0 {
				return p.registration(want, ticket), nil
			}
		}
	}
	return t.registerSlow(mem, access)
}

func (t *Table) registerSlow(mem []byte, access mpool.Access) (r mpool.Registration, err error) {
	err = t.withRoom(len(mem), func() error {
		r, err = t.findOrPin(mem, access)
		return err
	})
	return r, err
}

func (t *Table) findOrPin(mem []byte, access mpool.Access) (mpool.Registration, error) {
	t.mu.Lock()
	defer t.unlock()
	if t.closed != nil {
		return mpool.Registration{}, t.closed
	}
	if len(mem) == 0 {
		return mpool.Registration{}, fmt.Errorf("%w: there is nothing to register in an empty slice", mpool.ErrInvalid)
	}
	if _, err := Complete(access); err != nil {
		return mpool.Registration{}, err
	}
	want := extentOf(mem)
	p := t.find(want, access)
	if p == nil {
		var err error
		if p, err = t.pinOnMiss(mem, access); err != nil {
			return mpool.Registration{}, err
		}
		t.misses++
	}
	ticket := p.acquire()
	if ticket == 0 {
		t.serial++
		t.granted++
		p.overflow++
		ticket = t.serial<<slotBits | overflowSlot
		t.overflow[ticket] = struct{}{}
	}
	if !p.watched.Load() {
		t.remember(want.from, p)
	}
	t.enforceLimits()
	return p.registration(want, ticket), nil
}

func (t *Table) find(want extent, access mpool.Access) *Pin {
	if found, ok := t.regions.around(want); ok && found.value.serves(want, access) {
		return found.value
	}
	if access&remoteAccess == 0 {
		return t.findLocal(want, access)
	}
	return t.remote[remoteKey{want, access}]
}

// pinOnMiss makes the pin for a range that no pin serves.
func (t *Table) pinOnMiss(mem []byte, access mpool.Access) (p *Pin, err error) {
	want, k := extentOf(mem), uncached
	if _, ok := t.declared.around(want); ok {
		k = declared
	} else if proc.OnGoHeap(mem) && len(t.declared.overlapping(want)) == 0 {
		k = goHeap
	}
	local := access&remoteAccess == 0
	if local && k == declared {
		p = t.pinMerged(mem, access)
	}
	if p == nil {
		// This pool's idle pins go before those of others.
		p, err = t.pinForCaller(mem, access, k)
		for errors.Is(err, mpool.ErrNoMemory) && t.evict(len(mem)) > 0 {
			p, err = t.pinForCaller(mem, access, k)
		}
		if err != nil {
			return nil, err
		}
	}
	if local && k != uncached {
		t.keepError(t.dropServedBy(p))
	}
	t.all[p] = struct{}{}
	p.watched.Store(k != declared)
	if k != uncached {
		t.list(p)
	}
	return p, nil
}

// pinForCaller asks the registrar once, after telling the pools that own the memory.
func (t *Table) pinForCaller(mem []byte, access mpool.Access, k kind) (*Pin, error) {
	p := t.newPin(mem, access, k)
	if err := p.enterGuards(); err != nil {
		return nil, err
	}
	if err := p.begin(); err != nil {
		p.leaveGuards(false)
		if !errors.Is(err, mpool.ErrNoMemory) && !errors.Is(err, errors.ErrUnsupported) {
			t.invalidateEverywhere(p.extent)
		}
		return nil, err
	}
	return p, nil
}

// Deregister implements mpool.Mpool.
func (t *Table) Deregister(registration mpool.Registration) error {
	r := raw.OpenRegistration(registration)
	if r.Keys == nil || pinOf(r.Keys).table != t || r.Ticket == 0 {
		return t.deregisterError(r)
	}
	p := pinOf(r.Keys)
	released := p.release(r.Ticket)
	if released {
		t.touch(p)
		if !p.watched.Load() {
			return nil
		}
	}
	return t.deregisterSlow(p, r, released)
}

func (t *Table) deregisterSlow(p *Pin, r raw.Registration, released bool) error {
	t.mu.Lock()
	defer t.unlock()
	if t.closed != nil {
		return t.closed
	}
	if _, ok := t.overflow[r.Ticket]; ok {
		delete(t.overflow, r.Ticket)
		p.overflow--
	} else if !released && !p.release(r.Ticket) { // closeIfIdle may have closed the slots for a moment
		return fmt.Errorf("%w: the registration at %#x was already deregistered", mpool.ErrStale, r.Addr)
	}
	t.touch(p)
	if _, ok := t.all[p]; !ok || p.inUse() || p.kind == region {
		return nil
	}
	if p.kind != declared || !p.listed {
		return t.drop(p)
	}
	p.watched.Store(false)
	t.idle.add(p)
	t.enforceLimits()
	return nil
}

func (t *Table) deregisterError(r raw.Registration) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.closed != nil:
		return t.closed
	case r.Keys == nil || pinOf(r.Keys).table != t:
		return fmt.Errorf("%w: the registration at %#x is not this pool's: give it to the pool whose Register returned it", mpool.ErrInvalid, r.Addr)
	}
	return fmt.Errorf("%w: the registration at %#x is a buffer's own: free the buffer instead", mpool.ErrInvalid, r.Addr)
}
