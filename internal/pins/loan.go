package pins

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// A Borrower is a source whose regions another process can pin. It is not public,
// since a Registrar's pins last until they are undone, and these may not.
type Borrower interface {
	// CanBorrow reports whether that process offers pins.
	CanBorrow() bool

	// Borrow has the first size bytes of a region pinned. Native is the region's.
	Borrow(native any, size int, access mpool.Access) (Offer, error)
}

// An Offer is a pin that another process has made.
type Offer struct {
	Lender        *Lender
	Local, Remote uint32
	// Unpin reaches that process and no successor, and succeeds if it is dead.
	Unpin func() error
}

// A Lender stands for one process that pins, from its start to its death.
type Lender struct {
	dying atomic.Bool // for pools
	dead  atomic.Bool // for buffers, once the pools grant no more of its memory
	mu    sync.Mutex
	loans map[*Loan]struct{}
}

// A Loan is an Offer that a table counts.
type Loan struct {
	Pin   *Pin
	offer Offer
}

// Lost returns what becomes true when the lender dies, before the function given
// to OnLost is called.
func (l *Loan) Lost() *atomic.Bool { return &l.offer.Lender.dying }

// OnLost has f called when a lender of t's pins dies, before anything else shows it.
func (t *Table) OnLost(f func()) { t.onLost.Store(&f) }

// Accept counts a pin of the pool's own memory. If listed, Register finds it.
func (t *Table) Accept(offer Offer, mem []byte, access mpool.Access, listed bool) (*Loan, error) {
	lender, p := offer.Lender, t.newPin(mem, access, region)
	p.Keys = raw.Keys{Local: offer.Local, Remote: offer.Remote, Lost: &lender.dead}
	p.unpin = func() error { return nil }
	loan := &Loan{p, offer}
	lender.mu.Lock()
	defer lender.mu.Unlock()
	if lender.dead.Load() {
		return nil, fmt.Errorf("%w: the plugin died just after it had pinned %s: try again, which restarts it",
			mpool.ErrUnavailable, quantity.Bytes(len(mem)))
	}
	if lender.loans == nil {
		lender.loans = map[*Loan]struct{}{}
	}
	lender.loans[loan] = struct{}{}
	t.bytes.Add(int64(len(mem)))
	t.mu.Lock()
	defer t.mu.Unlock()
	if listed && t.closed == nil {
		t.all[p] = struct{}{}
		t.list(p)
	}
	return loan, nil
}

// Unpin ends the loan, unless its lender's death has.
func (l *Loan) Unpin() error {
	if err := l.offer.Unpin(); err != nil {
		return err
	}
	lender := l.offer.Lender
	lender.mu.Lock()
	defer lender.mu.Unlock()
	if _, live := lender.loans[l]; !live {
		return nil
	}
	delete(lender.loans, l)
	return l.Pin.Unpin()
}

// Die takes the lender's pins out of their tables, hides their keys from
// buffers, and returns what was lost.
func (l *Lender) Die() (count, bytes int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dying.Store(true)
	told := map[*Table]bool{}
	for loan := range l.loans {
		if t := loan.Pin.table; !told[t] && t.onLost.Load() != nil {
			told[t] = true
			(*t.onLost.Load())()
		}
		count, bytes = count+1, bytes+loan.Pin.size()
		_ = loan.Pin.Unpin() // only bookkeeping, which cannot fail
	}
	l.loans = nil
	l.dead.Store(true)
	return count, bytes
}
