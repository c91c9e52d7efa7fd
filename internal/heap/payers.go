package heap

import (
	"sync"
	"sync/atomic"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// A budget's buffer may be sent or transferred by a call that knows only the pool. So the budget
// writes a number of its own in the block's note, where a held block has room, and that call tells it.

// A Payer is a budget. It is told of holds that are not its own too, since numbers are used again.
type Payer interface {
	// Sent follows the end of a hold that had the payer's number.
	Sent(mpool.Buffer)
	// Detach keeps the charge of a buffer that is about to be freed, for the one of its size that
	// the result is given. The zero Buffer ends the charge.
	Detach(mpool.Buffer) (attach func(mpool.Buffer))
	// Resign gives the number up if no hold has it, and reports whether it did. It does not block.
	Resign() bool
}

type payers struct {
	any     atomic.Bool
	mu      sync.RWMutex
	all     []Payer // by number, from 1
	vacant  []int
	sweepAt int
}

// Enrol returns a number for p, which is not 0. Idle payers lose theirs, so that the collector can have them.
func (a Access) Enrol(p Payer) uint32 {
	t := &a.Pool.payers
	t.any.Store(true)
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.vacant) == 0 && len(t.all) >= t.sweepAt {
		for i, other := range t.all {
			if other.Resign() {
				t.all[i], t.vacant = nil, append(t.vacant, i)
			}
		}
		t.sweepAt = 2*(len(t.all)-len(t.vacant)) + 64
	}
	if len(t.vacant) == 0 {
		t.vacant, t.all = append(t.vacant, len(t.all)), append(t.all, nil)
	}
	i := t.vacant[len(t.vacant)-1]
	t.all[i], t.vacant = p, t.vacant[:len(t.vacant)-1]
	return uint32(i + 1)
}

// SetPayer notes the payer of a buffer that has just been allocated.
//
//go:norace
func (a Access) SetPayer(buffer mpool.Buffer, number uint32) {
	if e := a.Pool.lockEntry(raw.OpenBuffer(buffer)); e != nil {
		e.Note = uint64(number)<<32 | uint64(uint32(e.Note))
		proc.UnlockP()
	}
}

// PayerOf comes before the call that ends b's hold. It may return nil.
func (a Access) PayerOf(b mpool.Buffer) Payer {
	t := &a.Pool.payers
	if !t.any.Load() {
		return nil
	}
	e := a.Pool.lockEntry(raw.OpenBuffer(b))
	if e == nil {
		return nil
	}
	number := e.LoadNote() >> 32
	if proc.UnlockP(); number == 0 {
		return nil
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	if number <= uint64(len(t.all)) {
		return t.all[number-1]
	}
	return nil
}

// lockEntry returns b's entry with the P locked, or nil if b is another pool's or this one is closed.
func (h *Shared) lockEntry(b raw.Buffer) *format.Entry {
	r := h.region
	if b.Origin != &r.Origin || h.lockCache() == nil {
		return nil
	}
	return r.Entry(format.BlockWord(b.Word).Class(), r.offset(b.Data))
}
