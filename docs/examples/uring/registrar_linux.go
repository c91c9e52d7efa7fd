package main

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

const (
	slots     = 1024    // the kernel allows 16,384
	maxBuffer = 1 << 30 // the kernel's limit
)

// A registrar puts each pin in a slot of a ring's table of fixed buffers. The ring makes it an io.Closer.
type registrar struct {
	*ring
	mu   sync.Mutex
	used [slots]bool
}

func openRegistrar() (base.Registrar, error) {
	ring, err := openRing(slots)
	if err != nil {
		return nil, fmt.Errorf("%w: %w: it needs Linux 5.19, and permission from seccomp and kernel.io_uring_disabled", mpool.ErrUnavailable, err)
	}
	return &registrar{ring: ring}, nil
}

func (r *registrar) Pin(mem []byte, access mpool.Access) (base.Pinned, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	slot := slices.Index(r.used[:], false)
	switch {
	case access&^mpool.LocalWrite != 0:
		return base.Pinned{}, fmt.Errorf("%w: io_uring gives no remote access", errors.ErrUnsupported)
	case len(mem) > maxBuffer:
		return base.Pinned{}, fmt.Errorf("%w: a fixed buffer has at most 1 GiB", mpool.ErrTooLarge)
	case slot < 0:
		return base.Pinned{}, fmt.Errorf("%w: all %d fixed buffers are in use", mpool.ErrNoMemory, slots)
	}
	if err := r.setBuffer(slot, mem); err != nil {
		return base.Pinned{}, err // ENOMEM at the memlock limit
	}
	r.used[slot] = true
	return base.Pinned{LKey: uint32(slot)}, nil
}

func (r *registrar) Unpin(p base.Pinned) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.setBuffer(int(p.LKey), nil)
	r.used[p.LKey] = err != nil
	return err
}
