package queue

import (
	"sync"
	"sync/atomic"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/mq"
	"github.com/mcapool/mcapool/internal/wake"
	"github.com/mcapool/mcapool/mpool"
)

// An end is what a Sender and a Receiver have in common.
type end struct {
	hub      *hub
	pool     mpool.Mpool   // as the caller gave it
	watchers core.Watchers // never called under mu
	queue    *mq.Queue     // nil for a topic
	table    *format.Table
	creator  bool // of the queue

	mu        sync.Mutex
	closed    atomic.Bool // set under mu
	finalized bool        // the metadata may be gone
	skipSpin  atomic.Bool // its last wait was too long to spin through
}

// open gives e an endpoint, which build makes for its queue or its topic.
func (e *end) open(p mpool.Mpool, build func(*hub) error) error {
	h, _, err := enterHub(p, true)
	if err != nil {
		return err
	}
	defer h.exit()
	e.hub, e.pool, e.watchers = h, p, core.WatchersOf(p)
	if err := build(h); err != nil {
		e.leave()
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed.Load() {
		return core.ErrClosed
	}
	h.ends[e] = struct{}{}
	return nil
}

// usable returns nil, or why e cannot be used. The caller holds e.mu.
func (e *end) usable() error {
	switch {
	case e.closed.Load() && e.finalized:
		return core.ErrClosed
	case e.closed.Load():
		return errClosed
	case e.queue != nil && !e.queue.Exists():
		return deleted(e.queue)
	}
	return nil
}

// close marks e as closed, ends a transient queue that it created, and wakes its sleepers.
// The caller holds e.mu.
func (e *end) close() error {
	if e.closed.Load() {
		return e.usable()
	}
	e.closed.Store(true)
	e.endTransient()
	wake.Peer(e.hub.Futex(e.hub.Slot))
	return nil
}

func (e *end) endTransient() {
	if e.creator && e.queue != nil && e.queue.Transient {
		e.hub.Delete(e.queue)
	}
}

// leave gives up the endpoint.
func (e *end) leave() {
	e.endTransient()
	if e.table != nil {
		e.hub.Close(e.table)
	}
	e.hub.mu.Lock()
	defer e.hub.mu.Unlock()
	delete(e.hub.ends, e)
}

// count returns how many living endpoints match.
func (e *end) count(match func(*format.Table) bool) (n int, err error) {
	e.hub.RecoverSuspects()
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.usable(); err != nil {
		return 0, err
	}
	for _, t := range e.hub.Current().All {
		if _, owned := t.Owner(); owned && match(t) {
			n++
		}
	}
	return n, nil
}
