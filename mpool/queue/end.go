package queue

import (
	"slices"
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
	pool     mpool.Mpool // as the caller gave it
	watchers []watcher
	queue    *mq.Queue // nil for a topic
	table    *format.Table
	creator  bool // of the queue

	mu        sync.Mutex
	closed    atomic.Bool // set under mu
	finalized bool        // the metadata may be gone
	impatient atomic.Bool // its last wait was too long to spin through
}

// A watcher is a wrapper of a pool that must see every hold begin and end: debug mode, or mpool.Observe.
// It is never called under end.mu or within the hub: Finalize waits for both, and debug mode holds its mutex meanwhile.
type watcher interface {
	mpool.Mpool
	HoldBegan(mpool.Buffer)
	CheckHold(mpool.Buffer) error
	HoldEnded(mpool.Buffer)
	Unwrap() mpool.Mpool
}

// open gives e an endpoint, which build makes for its queue or its topic.
func (e *end) open(p mpool.Mpool, build func(*hub) error) error {
	h, _, err := enterHub(p, true)
	if err != nil {
		return err
	}
	defer h.exit()
	e.hub, e.pool = h, p
	for w, ok := mpool.As[watcher](p); ok; w, ok = mpool.As[watcher](w.Unwrap()) {
		e.watchers = append(e.watchers, w)
	}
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

// usable returns why e is not. The caller holds e.mu.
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

func (e *end) checkHold(b mpool.Buffer) error {
	for _, w := range e.watchers {
		if err := w.CheckHold(b); err != nil {
			return err
		}
	}
	return nil
}

func (e *end) holdBegan(b mpool.Buffer) {
	for _, w := range slices.Backward(e.watchers) {
		w.HoldBegan(b)
	}
}

func (e *end) holdEnded(b mpool.Buffer) {
	for _, w := range e.watchers {
		w.HoldEnded(b)
	}
}
