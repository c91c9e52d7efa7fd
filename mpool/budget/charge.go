package budget

import (
	"fmt"
	"slices"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// reserve takes room for an allocation, which settle or release follows. It leaves a negative size for the pool to refuse.
func (b *Budget) reserve(size int) error {
	if b.closed.Load() {
		return b.errClosed()
	}
	for pruned := false; ; {
		used, n := b.used.Load(), int64(max(size, 0))
		switch {
		case n <= b.limit-used:
			if b.used.CompareAndSwap(used, used+n) {
				return nil
			}
		case n > b.limit:
			return fmt.Errorf("%w: %s is more than the whole of budget %q, which is %s: raise its limit", mpool.ErrTooLarge, quantity.Bytes(n), b.name, quantity.Bytes(b.limit))
		case !pruned:
			pruned = true
			b.pruneIfDue()
		default:
			err := b.checkOpen()
			if err == nil && b.core != nil { // waiting would be in vain
				err = b.core.CheckRequest(size, 0)
			}
			if err != nil {
				return err
			}
			return &refusal{b.name, n, used, b.limit}
		}
	}
}

func (b *Budget) release(size int) {
	if b.used.Add(int64(-size)); b.waiters.Load() > 0 && size > 0 {
		b.room.Load().Wake()
	}
}

// settle makes a reservation the charge of a buffer, or gives it up.
func (b *Budget) settle(size int, buffer mpool.Buffer, err error) (mpool.Buffer, error) {
	if err != nil || size == 0 {
		b.release(max(size, 0))
		return buffer, b.countRefusal(err)
	}
	b.charge(buffer)
	return buffer, nil
}

func (b *Budget) charge(buffer mpool.Buffer) {
	b.mu.Lock()
	stale := b.holds.add(raw.OpenBuffer(buffer))
	if b.payer == 0 && b.heap.Pool != nil {
		b.payer = b.heap.Enrol((*payer)(b))
	}
	number := b.payer
	b.mu.Unlock()
	if number != 0 {
		b.heap.SetPayer(buffer, number)
	}
	if stale > 0 {
		b.release(stale)
	}
}

// forget makes a buffer's charge a reservation again, and reports whether it had one.
func (b *Budget) forget(buffer mpool.Buffer) bool {
	b.mu.Lock()
	charged := b.holds.remove(raw.OpenBuffer(buffer))
	b.mu.Unlock()
	return charged
}

// uncharge follows the end of a hold, which may not be the budget's.
func (b *Budget) uncharge(buffer mpool.Buffer) {
	if b.forget(buffer) {
		b.release(len(buffer.Bytes()))
	}
}

func (b *Budget) held() []mpool.Buffer {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.holds.list()
}

// prune ends the charges of holds that were freed through the pool, or through a budget around this one.
func (b *Budget) prune() {
	for _, buffer := range b.held() {
		if b.core != nil && !core.Holds(b.core, buffer) {
			b.uncharge(buffer)
		}
	}
}

// pruneIfDue spends no more than holdsPerRefusal checks on each refusal, on average: a
// cache is refused all the time.
func (b *Budget) pruneIfDue() {
	const holdsPerRefusal = 256
	var frees int64
	for outer := range b.chain {
		frees += outer.frees.Load()
	}
	b.mu.Lock()
	b.unpruned++
	due := b.unpruned*holdsPerRefusal >= b.holds.count || frees != b.freesSeen
	if due {
		b.unpruned, b.freesSeen = 0, frees
	}
	if b.mu.Unlock(); due {
		b.prune()
	}
}

// chain yields b and the budgets around it.
func (b *Budget) chain(yield func(*Budget) bool) {
	for ok := true; ok && yield(b); {
		b, ok = mpool.As[*Budget](b.pool)
	}
}

// A payer is a budget as a shared heap knows it. It implements heap.Payer.
type payer Budget

func (p *payer) Sent(buffer mpool.Buffer) {
	for b := range (*Budget)(p).chain {
		b.uncharge(buffer)
	}
}

func (p *payer) Detach(old mpool.Buffer) func(mpool.Buffer) {
	var charged []*Budget
	for b := range (*Budget)(p).chain {
		if b.forget(old) {
			charged = append(charged, b)
		}
	}
	return func(buffer mpool.Buffer) {
		for _, b := range slices.Backward(charged) { // the innermost writes its number last
			if buffer == (mpool.Buffer{}) {
				b.release(len(old.Bytes()))
			} else {
				b.charge(buffer)
			}
		}
	}
}

func (p *payer) Resign() bool {
	if !p.mu.TryLock() {
		return false
	}
	defer p.mu.Unlock()
	if p.holds.count == 0 {
		p.payer = 0
	}
	return p.payer == 0
}
