package pins

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// An ExternalPinner is a source whose regions another process can pin. It is not
// public, since a Registrar's pins last until Unpin, and these end with that process.
type ExternalPinner interface {
	// CanPin reports whether that process pins at all.
	CanPin() bool

	// PinExternal has it pin the first size bytes of the region with this Native value.
	PinExternal(native any, size int, access mpool.Access) (ExternalPin, error)
}

// An ExternalPin is a pin that another process has made.
type ExternalPin struct {
	Owner         *Owner
	Local, Remote uint32
	// Release asks that process, never a restarted one, to unpin. It succeeds if the process is dead.
	Release func() error
	Pin     *Pin // set by AddExternal
}

// An Owner is one process that makes external pins, from its start to its death.
type Owner struct {
	dying atomic.Bool // set first, so that pools stop allocating from its regions
	dead  atomic.Bool // set last, so that buffers stop showing its keys
	mu    sync.Mutex
	pins  map[*Pin]struct{}
}

// Lost returns a flag that is set when the owner dies, before the function given
// to OnLost is called.
func (e *ExternalPin) Lost() *atomic.Bool { return &e.Owner.dying }

// OnLost has f called when the owner of one of t's pins dies, before anything else shows it.
func (t *Table) OnLost(f func()) { t.onLost.Store(&f) }

// AddExternal records an external pin of the pool's own memory. If listed, Register finds it.
func (t *Table) AddExternal(e ExternalPin, mem []byte, access mpool.Access, listed bool) (*ExternalPin, error) {
	owner, p := e.Owner, t.newPin(mem, access, region)
	p.Keys = raw.Keys{Local: e.Local, Remote: e.Remote, Lost: &owner.dead}
	p.unpin = func() error { return nil }
	e.Pin = p
	owner.mu.Lock()
	defer owner.mu.Unlock()
	if owner.dead.Load() {
		return nil, fmt.Errorf("%w: the plugin died just after it had pinned %s: try again, which restarts it",
			mpool.ErrUnavailable, quantity.Bytes(len(mem)))
	}
	if owner.pins == nil {
		owner.pins = map[*Pin]struct{}{}
	}
	owner.pins[p] = struct{}{}
	t.addBytes(len(mem))
	if listed {
		t.addRegion(p)
	}
	return &e, nil
}

// Unpin ends the pin, unless it has already ended with its owner.
func (e *ExternalPin) Unpin() error {
	if err := e.Release(); err != nil {
		return err
	}
	e.Owner.mu.Lock()
	defer e.Owner.mu.Unlock()
	if _, live := e.Owner.pins[e.Pin]; !live {
		return nil
	}
	delete(e.Owner.pins, e.Pin)
	return e.Pin.Unpin()
}

// MarkDead takes the owner's pins out of their tables, hides their keys from
// buffers, and returns how many pins and bytes were lost.
func (o *Owner) MarkDead() (count, bytes int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.dying.Store(true)
	told := map[*Table]bool{}
	for p := range o.pins {
		if t := p.table; !told[t] && t.onLost.Load() != nil {
			told[t] = true
			(*t.onLost.Load())()
		}
		count, bytes = count+1, bytes+p.size()
		_ = p.Unpin() // only bookkeeping, which cannot fail
	}
	o.pins = nil
	o.dead.Store(true)
	return count, bytes
}
