package heap

import (
	"errors"

	"github.com/mcapool/mcapool/mpool"
)

// Register implements mpool.Mpool.
func (h *Heap) Register(mem []byte, access mpool.Access) (mpool.Registration, error) {
	r, err := h.pins.Register(mem, access)
	if err == nil || !errors.Is(err, mpool.ErrNoMemory) {
		return r, err
	}
	// Idle regions count against the memlock limit too.
	if freed, trimErr := h.trim(false); !freed || trimErr != nil {
		return r, errors.Join(err, trimErr)
	}
	return h.pins.Register(mem, access)
}

// Deregister implements mpool.Mpool.
func (h *Heap) Deregister(r mpool.Registration) error { return h.pins.Deregister(r) }

// Cache implements mpool.CachePool.
func (h *Heap) Cache(mem []byte) error { return h.pins.Cache(mem) }

// Uncache implements mpool.CachePool.
func (h *Heap) Uncache(mem []byte) error { return h.pins.Uncache(mem) }
