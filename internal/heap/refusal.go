package heap

import (
	"cmp"
	"errors"
	"fmt"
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
			text += fmt.Sprintf("; in transit: %s of %s in all, kept until imported or until the sender's sm.transit_ttl, if set, has passed",
				countBuffers(int(transit.Buffers)), quantity.Bytes(int(transit.Bytes)))
		}
		e.text.CompareAndSwap(nil, &text)
	}
	return *e.text.Load()
}

// census is the last count of the blocks in transit. It is guarded by Heap.mu.
type census struct {
	transit   Tally
	goodUntil time.Time
	final     bool // taken by Close, after which the metadata may be gone
}

// censusRest is how long a census serves for each thousand live blocks: some ten
// times what counting them takes. A program that logs every refusal then does not
// keep Heap.mu to itself.
const censusRest = 200 * time.Microsecond

func (h *Heap) inTransit() Tally {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.census.final && !time.Now().Before(h.census.goodUntil) {
		h.takeCensus()
	}
	return h.census.transit
}

func (h *Heap) takeCensus() {
	live, transit := h.shared().tally()
	h.census = census{transit: transit, goodUntil: time.Now().Add(time.Duration(live.Buffers/1000) * censusRest)}
}
