package adapt

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// alignment is what Arrow needs.
const alignment = 64

// empty is the result of a request for no bytes. It is not tracked.
var empty = []byte{}

var errOpaque = fmt.Errorf("mpool: %w: the CPU cannot touch this pool's memory, so a slice of it would fault: use another pool, or mpool.Copy", errors.ErrUnsupported)

// A tracker hands out bare slices, and frees only what it has handed out.
type tracker struct {
	pool      mpool.Mpool
	live      index
	fallbacks atomic.Int64

	mu sync.Mutex
	// The first error of each kind is kept, so that a harmless one hides no other.
	corruption, misuse, refusal error
}

func newTracker(pool mpool.Mpool) (*tracker, error) {
	if _, err := mpool.Lookup(pool, nil); err != nil {
		return nil, err
	}
	if mpool.IsOpaque(pool) {
		return nil, errOpaque
	}
	return &tracker{pool: pool}, nil
}

func (t *tracker) track(b mpool.Buffer) []byte {
	t.live.add(allocation{start: b.Addr(), end: b.Addr() + uintptr(cap(b.Bytes())), buffer: b})
	return b.Bytes()
}

// allocFromGo returns size zero bytes of the Go heap.
func (t *tracker) allocFromGo(size int) []byte {
	padded := make([]byte, size+alignment-1)
	mem := padded[-raw.Addr(padded)%alignment:][:size:size]
	a := allocation{start: raw.Addr(mem), end: raw.Addr(mem) + uintptr(size), fallback: t.fallbacks.Add(1)}
	t.live.add(a)
	runtime.AddCleanup(&padded[0], t.forget, a)
	return mem
}

func (t *tracker) forget(collected allocation) {
	t.live.remove(collected.end, func(a allocation) bool { return a == collected })
}

// current is false for a buffer whose hold has ended without the adapter, as by a
// Transfer. Its memory may be part of a later allocation.
func (t *tracker) current(a allocation) bool {
	if a.fallback != 0 {
		return true
	}
	b, err := mpool.Lookup(t.pool, a.buffer.Bytes())
	return err == nil && b == a.buffer
}

// take removes the allocation that mem was sliced from. It returns the zero allocation if there is
// none, and records that mistake unless mem has no capacity.
func (t *tracker) take(mem []byte) allocation {
	if mem == nil || cap(mem) == 0 && raw.Addr(mem) == raw.Addr(empty) {
		return allocation{}
	}
	a, ok := t.live.take(mem, t.current)
	if ok || cap(mem) == 0 {
		return a
	}
	_, err := mpool.Lookup(t.pool, mem)
	if err == nil || errors.Is(err, mpool.ErrInvalid) {
		err = mpool.ErrInvalid
	}
	t.keepError(fmt.Errorf("%w: the %d bytes at %#x were left alone, since this adapter did not hand them out or has them back already: "+
		"give each buffer back once, to where it came from", err, len(mem), raw.Addr(mem)))
	return allocation{}
}

// giveBack frees the allocation that mem was sliced from. It cannot use mpool.FreeSlice,
// which would free the next owner's buffer if the hold had ended without the adapter.
func (t *tracker) giveBack(mem []byte) {
	b, ok := t.live.takeBuffer(mem)
	if !ok {
		b = t.take(mem).buffer
	}
	t.free(b)
}

// free frees the buffer of an allocation that has been taken, if it has one.
func (t *tracker) free(b mpool.Buffer) {
	if b == (mpool.Buffer{}) {
		return
	}
	if err := t.pool.Free(b); err != nil {
		t.keepError(fmt.Errorf("freeing a buffer of %d bytes: %w", len(b.Bytes()), err))
	}
}

func (t *tracker) keepError(err error) {
	first := &t.misuse
	switch {
	case errors.Is(err, mpool.ErrCorrupt):
		first = &t.corruption
	case errors.Is(err, ErrFallback):
		first = &t.refusal
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if *first == nil {
		*first = err
	}
}

func (t *tracker) err() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return errors.Join(t.corruption, t.misuse, t.refusal)
}
