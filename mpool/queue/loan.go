package queue

import (
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/raw"
)

// The hub is its peer's peer.Lender. A loan's word names its receiver and its cell.

// withLease calls f under the receiver's lock, if b is or was the loan of a lease that has not ended.
func (h *hub) withLease(b raw.Buffer, f func(r *Receiver, i int, l *lease)) {
	lender, ticket := format.BlockWord(b.Word).Lender()
	r, i := h.lenders[lender].Load(), int(ticket%MaxUnacknowledged)
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if all := r.leases.all; !r.finalized && i < len(all) && all[i].hold != noHold && all[i].buffer == b {
		f(r, i, &all[i])
	}
}

func (h *hub) Has(b raw.Buffer) (isLoan bool) {
	h.withLease(b, func(_ *Receiver, _ int, l *lease) { isLoan = l.hold == loan })
	return isLoan
}

func (h *hub) End(b raw.Buffer) (wasLoan bool) {
	h.withLease(b, func(r *Receiver, i int, l *lease) {
		wasLoan, l.hold = l.hold == loan, noHold
		r.resumeReturn(i)
	})
	return wasLoan
}

func (h *hub) Promote(b raw.Buffer) (err error) {
	h.withLease(b, func(r *Receiver, i int, _ *lease) {
		if err = r.promote(i); err == nil {
			r.resumeReturn(i)
		}
	})
	return err
}

// resumeReturn gives back a message that was waiting for its loan to end.
func (r *Receiver) resumeReturn(i int) {
	if r.leases.all[i].state == returning {
		r.giveBack(i)
		r.leaveIfDone()
	}
}

func (h *hub) LoanAt(offset int) (raw.Buffer, bool) {
	for b := range h.loans {
		if h.Peer.Offset(b) == offset {
			return b, true
		}
	}
	return raw.Buffer{}, false
}

// loans yields them all, each under its receiver's lock.
func (h *hub) loans(yield func(raw.Buffer) bool) {
	for i := range h.lenders {
		if r := h.lenders[i].Load(); r != nil && !r.eachLoan(yield) {
			return
		}
	}
}

func (r *Receiver) eachLoan(yield func(raw.Buffer) bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, l := range r.leases.all {
		if l.hold == loan && !yield(l.buffer) {
			return false
		}
	}
	return true
}
