package base

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/mcapool/mcapool/internal/mlock"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/mpool"
)

// A Registrar pins memory and gives it keys. Its methods may be called from
// several goroutines at once, and pins may overlap.
type Registrar interface {
	// Pin pins mem with the given rights. An error that matches
	// mpool.ErrNoMemory makes the pool drop idle pins and try again, and so does ENOMEM
	// if it comes without another of mpool's errors. Any other but
	// errors.ErrUnsupported drops the cached pins that overlap mem.
	Pin(mem []byte, access mpool.Access) (Pinned, error)

	// Unpin undoes one Pin. After an error the memory counts as pinned for good,
	// and the pool does not hand it out again.
	Unpin(Pinned) error
}

// Pinned is one pin by a [Registrar].
type Pinned struct {
	Bytes      []byte // what Pin was given; the pool fills it in
	LKey, RKey uint32
	Native     any // what mpool.Registration.Native returns
}

// classifyPin makes the kernel's usual answer at the memlock limit match mpool.ErrNoMemory.
// ENOMEM has other causes too, so a registrar that names a kind of error is believed.
func classifyPin(err error, size int) error {
	if !errors.Is(err, syscall.ENOMEM) {
		return err
	}
	for _, kind := range []error{
		mpool.ErrNoMemory, mpool.ErrTooLarge, mpool.ErrInvalid, mpool.ErrStale, mpool.ErrClosed,
		mpool.ErrLeak, mpool.ErrCorrupt, mpool.ErrUnavailable, errors.ErrUnsupported,
	} {
		if errors.Is(err, kind) {
			return err
		}
	}
	// What this registrar counts against the limit is unknown.
	cause := "no memlock limit applies, so the registrar's device or the kernel lacks room: pin less"
	if limit, applies := mlock.Limit(); applies {
		cause = fmt.Sprintf("the usual cause is the memlock limit, which is %s: %s", quantity.Bytes(limit), mlock.RaiseLimit)
	}
	return fmt.Errorf("%w: pinning %s: %w: %s", mpool.ErrNoMemory, quantity.Bytes(size), err, cause)
}

// Mlock returns the registrar that keeps pages in RAM. Its keys are zero, and
// remote access is [errors.ErrUnsupported].
func Mlock() Registrar { return locker{} }

type locker struct{}

func (locker) Pin(mem []byte, access mpool.Access) (Pinned, error) {
	if access&^mpool.LocalWrite != 0 {
		return Pinned{}, fmt.Errorf("mpool: %w: access %v needs keys, and mlock makes none: set registrar to rdma", errors.ErrUnsupported, access)
	}
	return Pinned{Bytes: mem}, mlock.Lock(mem)
}

func (locker) Unpin(p Pinned) error { return mlock.Unlock(p.Bytes) }
