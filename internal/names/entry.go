package names

import (
	"fmt"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/mpool"
)

// The table doubles from the least step, and then grows by the greatest.
const leastStep, greatestStep = 32, 512

// Claim returns an entry of this peer's, with the given text and no block. The caller goes
// on to Insert or to Release it.
func (a *Area) Claim(name string, header []byte, loading bool) (int, error) {
	i, err := a.claimUnused()
	if err != nil {
		return 0, err
	}
	a.Taken.Set(i)
	if group := i / format.TailGroup; format.NeedsTail(len(name), len(header)) && !a.Tailed.Has(group) {
		if err := a.Commit(format.Extent(a, a.Tails(group))); err != nil {
			a.Release(i)
			return 0, err
		}
		a.Tailed.Set(group)
	}
	e, loader := &a.Entry[i], -1
	if loading {
		loader = a.Slot
	}
	a.SetText(i, name, header, loader)
	e.Describe(format.Block{}, len(header))
	e.Put(e.Load().Next(format.CellFree))
	return i, nil
}

func (a *Area) claimUnused() (int, error) {
	for {
		used := len(a.Entries())
		start := min(int(a.vacant.Load()), used)
		for _, part := range [...][2]int{{start, used}, {0, start}} {
			for i := a.Taken.NextClear(part[0], part[1]); i < part[1]; i = a.Taken.NextClear(i+1, part[1]) {
				link := &a.Entry[i].Link
				if w := link.Load(); w.State() == format.NodeUnused && link.CAS(w, w.Then(format.NodeClaimed, a.Slot, 0)) {
					a.vacant.Store(int64(i))
					return i, nil
				}
			}
		}
		if err := a.grow(used); err != nil {
			return 0, err
		}
		a.vacant.Store(int64(used))
	}
}

// grow backs more entries than were used, and their buckets.
func (a *Area) grow(used int) error {
	limit := format.NameLimit(a.Meta.Size())
	if used >= format.MaxNames {
		return fmt.Errorf("%w: the pool has %d names, which is the most for any pool: delete some, or spread them over several pools", mpool.ErrNoMemory, used)
	}
	if used >= limit {
		return fmt.Errorf("%w: the pool has %d names, which is the most for its size: delete some, or resize the pool, since a larger sm.size allows up to %d",
			mpool.ErrNoMemory, used, format.MaxNames)
	}
	more := min(used+min(max(used, leastStep), greatestStep), limit)
	err := a.Commit(format.Extent(a, a.Entry[used:more]))
	if from, to := format.BucketsFor(used), format.BucketsFor(more); err == nil && from < to {
		err = a.Commit(format.Extent(a, a.Bucket[from:to]))
	}
	if err == nil {
		a.EntriesUsed.Raise(uint64(more))
	}
	return err
}

// Attach gives a claimed entry its hold. This peer holds the block, and no other call can end that hold.
func (a *Area) Attach(i int, b format.Block) {
	e := &a.Entry[i]
	e.Describe(b, e.HeaderSize())
	e.Put(e.Load().Next(format.Writing))
	a.Meta.Record[b.Record].Stored.Change(a.NameArea, i, +1)
}

// Release frees an entry that is not in the list, and ends its hold. The caller owns the entry, or
// is recovering its owner. It can be repeated after a death at any point of it.
func (a *Area) Release(i int) {
	e := &a.Entry[i]
	if _, rec := a.Meta.BlockOf(&e.Hold); rec != nil && e.Load().State() != format.CellFree {
		rec.Stored.Confirm(a.NameArea, i)
		if w := e.Load(); w.State() == format.Written {
			e.Put(w.As(format.Releasing))
		}
		if e.Load().State() == format.Releasing {
			rec.Stored.Change(a.NameArea, i, -1)
		}
		a.FreeIfUnheld(rec)
	}
	e.Put(e.Load().As(format.CellFree))
	a.Taken.Clear(i)
	e.Link.Store(e.Link.Load().Then(format.NodeUnused, 0, 0))
	a.vacant.Store(int64(i))
}
