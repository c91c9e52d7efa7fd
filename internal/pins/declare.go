package pins

import (
	"errors"
	"fmt"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/mpool"
)

// Cache implements mpool.CachePool.
func (t *Table) Cache(mem []byte) error {
	t.mu.Lock()
	defer t.unlock()
	e := extentOf(mem)
	if t.closed != nil {
		return t.closed
	}
	if len(mem) == 0 {
		return fmt.Errorf("%w: there is nothing to cache in an empty slice", mpool.ErrInvalid)
	}
	if old := t.declared.overlapping(e); len(old) > 0 {
		return fmt.Errorf("%w: the %s at %#x overlap the cacheable range of %s at %#x: Uncache that first",
			mpool.ErrInvalid, quantity.Bytes(e.size()), e.from, quantity.Bytes(old[0].size()), old[0].from)
	}
	// Pins from before may reach outside the range, so they must not merge with later ones.
	t.keepError(t.dropWithin(e))
	t.declared.insert(e, mem)
	return nil
}

// Uncache implements mpool.CachePool.
func (t *Table) Uncache(mem []byte) error {
	t.mu.Lock()
	defer t.unlock()
	e := extentOf(mem)
	if t.closed != nil {
		return t.closed
	}
	if old, ok := t.declared.around(e); !ok || old.extent != e {
		return fmt.Errorf("%w: the %s at %#x are no cacheable range: pass the slice that Cache was given",
			mpool.ErrInvalid, quantity.Bytes(e.size()), e.from)
	}
	return t.undeclare(e)
}

// undeclare ends the declarations that overlap e.
func (t *Table) undeclare(e extent) error {
	var errs []error
	for _, d := range t.declared.overlapping(e) {
		errs = append(errs, t.dropWithin(d.extent))
	}
	t.declared.remove(e)
	return errors.Join(errs...)
}

// dropWithin drops the listed pins of the caller's memory that overlap e.
func (t *Table) dropWithin(e extent) error {
	errs := []error{t.dropLocal(e, func(*Pin) bool { return true })}
	for key, p := range t.remote {
		if key.overlaps(e) {
			errs = append(errs, t.drop(p))
		}
	}
	return errors.Join(errs...)
}
