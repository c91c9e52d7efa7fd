package heap

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/mpool"
)

// sharedRefusal is a shared heap's ErrNoMemory. Transfers that nobody imports fill
// a pool unseen, so it names them. Counting them takes a walk of the blocks, which
// is put off until the message is first read.
type sharedRefusal struct {
	h     *Heap
	size  int
	cause error // nil if the heap itself is full
	text  atomic.Pointer[string]
}

// refuse returns the error for a request that found no room. Cause is errNoRoom,
// or why no pages were to be had.
func (h *Heap) refuse(size int, cause error) error {
	full := errors.Is(cause, errNoRoom)
	switch {
	case full && h.segment == nil:
		return h.limits.Full(size)
	case full:
		return &sharedRefusal{h: h, size: size}
	case h.segment != nil && errors.Is(cause, mpool.ErrNoMemory):
		return &sharedRefusal{h: h, cause: cause}
	}
	return cause
}

func (e *sharedRefusal) Unwrap() error { return cmp.Or(e.cause, mpool.ErrNoMemory) }

func (e *sharedRefusal) Error() string {
	if e.text.Load() == nil {
		text := cmp.Or(e.cause, e.h.limits.Full(e.size)).Error()
		if transit := e.h.inTransit(); transit.Buffers > 0 {
			text += fmt.Sprintf("; in transit: %s of %s in all, which wait to be imported: see mpoolctl transfers and sm.transit_ttl",
				countBuffers(int(transit.Buffers)), quantity.Bytes(int(transit.Bytes)))
		}
		e.text.CompareAndSwap(nil, &text)
	}
	return *e.text.Load()
}

// census is the last count of the blocks in transit. It has a lock of its own,
// since a message may be read under any lock of the program's, which the registrar
// may want while Heap.mu is held.
type census struct {
	mu        sync.Mutex
	transit   Tally
	goodUntil time.Time
	final     bool // taken by Close, after which the metadata may be gone
}

// censusRest is how long a census serves for each ten thousand blocks, live or
// free: some ten times what counting them takes. A program that logs every refusal
// then spends little on it.
const censusRest = time.Millisecond

func (h *Heap) inTransit() Tally {
	c := &h.census
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.final && !time.Now().Before(c.goodUntil) {
		c.take(h.shared())
	}
	return c.transit
}

// endCensus takes the last one, for the refusals that have not been read yet.
func (h *Heap) endCensus() {
	c := &h.census
	c.mu.Lock()
	defer c.mu.Unlock()
	if h.refusals.Load() > 0 {
		c.take(h.shared())
	}
	c.final = true
}

func (c *census) take(r *region) {
	blocks := 0
	for s := range r.spans() {
		if s.cut() {
			blocks += s.units() << unitShift / s.blockSize()
		}
	}
	_, c.transit = r.tally()
	c.goodUntil = time.Now().Add(time.Duration(blocks/10_000) * censusRest)
}
