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

// empty is what stands for no bytes. It needs no loan.
var empty = []byte{}

// A lender hands out bare slices, and frees only what it has handed out.
type lender struct {
	pool      mpool.Mpool
	loans     ledger
	fallbacks atomic.Int64

	mu sync.Mutex
	// The first error of each kind is kept, so that a harmless one hides no other.
	corruption, misuse, refusal error
}

func newLender(pool mpool.Mpool) (*lender, error) {
	if _, err := mpool.Lookup(pool, nil); err != nil {
		return nil, err
	}
	return &lender{pool: pool}, nil
}

func (l *lender) lend(b mpool.Buffer) []byte {
	l.loans.add(loanOf(b))
	return b.Bytes()
}

// lendFromGo returns size zero bytes of the Go heap.
func (l *lender) lendFromGo(size int) []byte {
	padded := make([]byte, size+alignment-1)
	mem := padded[-raw.Addr(padded)%alignment:][:size:size]
	n := loan{start: raw.Addr(mem), end: raw.Addr(mem) + uintptr(size), fallback: l.fallbacks.Add(1)}
	l.loans.add(n)
	runtime.AddCleanup(&padded[0], l.forget, n)
	return mem
}

func (l *lender) forget(collected loan) {
	l.loans.remove(collected.end, func(n loan) bool { return n == collected })
}

// current is false for a buffer whose hold has ended without the adapter, as by a
// Transfer. Its memory may be part of a later loan.
func (l *lender) current(n loan) bool {
	if n.fallback != 0 {
		return true
	}
	b, err := mpool.Lookup(l.pool, n.buffer.Bytes())
	return err == nil && b == n.buffer
}

// take ends the loan that mem was sliced from. It returns the zero loan if there is
// none, and notes that mistake unless mem has no capacity.
func (l *lender) take(mem []byte) loan {
	if mem == nil || cap(mem) == 0 && raw.Addr(mem) == raw.Addr(empty) {
		return loan{}
	}
	n, ok := l.loans.take(mem, l.current)
	if ok || cap(mem) == 0 {
		return n
	}
	_, err := mpool.Lookup(l.pool, mem)
	if err == nil || errors.Is(err, mpool.ErrInvalid) {
		err = mpool.ErrInvalid
	}
	l.note(fmt.Errorf("%w: the %d bytes at %#x were left alone, since this adapter did not hand them out or has them back already: "+
		"give each buffer back once, to where it came from", err, len(mem), raw.Addr(mem)))
	return loan{}
}

// free frees the buffer of a loan that has been taken, if it has one.
func (l *lender) free(n loan) {
	if n.buffer == (mpool.Buffer{}) {
		return
	}
	if err := l.pool.Free(n.buffer); err != nil {
		l.note(fmt.Errorf("freeing a buffer of %d bytes: %w", n.end-n.start, err))
	}
}

func (l *lender) note(err error) {
	first := &l.misuse
	switch {
	case errors.Is(err, mpool.ErrCorrupt):
		first = &l.corruption
	case errors.Is(err, ErrFallback):
		first = &l.refusal
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if *first == nil {
		*first = err
	}
}

func (l *lender) err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return errors.Join(l.corruption, l.misuse, l.refusal)
}
