//go:build mcapool_steps

package crash

import (
	"time"

	"github.com/mcapool/mcapool/mpool"
)

var nameVariants = []variant{
	{"killed with no rival", nil, true},
	{"killed after the rival changed names", (*trial).changeEither, true},
	{"continued after the rival changed the neighbours", (*trial).changeNeighbours, false},
	{"continued after the rival changed every name", (*trial).changeAll, false},
}

// trialNames is more than the table has room for at first.
const trialNames = 40

func (t *trial) beginNames() {
	log, file := newLog[history]()
	t.history, t.keeper = file, newKeeper(t.peer, log, rivalLife)
}

// changeEither need not try both rivals at each step: a victim that dies after one write
// leaves the same as one that dies before the next.
func (t *trial) changeEither() {
	if t.stopAt%2 == 0 {
		t.changeAll()
	} else {
		t.changeNeighbours()
	}
}

func (t *trial) changeNeighbours() {
	t.keeper.readAll(firstPlain)
	t.change(successor, twin, predecessor)
	t.overwrite()
}

// changeAll gives the entries, records and blocks that the victim knows of to other names, and grows the table.
func (t *trial) changeAll() {
	k := t.keeper
	k.readAll(firstPlain)
	t.change(subject, longName)
	k.remove(subject)
	h := t.alloc(small)
	for n := twin; n < trialNames; n++ {
		k.put(n, h)
	}
	if t.stopAt%4 < 2 {
		k.putNew(small, subject)
	}
	if t.queues != nil {
		t.freeAll()
		t.useQueues()
	}
	t.overwrite()
}

// change makes every call on each name.
func (t *trial) change(names ...int) {
	k := t.keeper
	for _, n := range names {
		patience, waits := hangLimit/2, t.loads && n == subject
		if waits {
			patience = 100 * time.Microsecond
		}
		if k.getOrLoad(n, patience, func() *hold { return t.alloc(small) }) == nil && !waits {
			failf("a stopped peer kept the rival from loading name %d", n)
		}
		k.putNew(small, n)
		k.remove(n)
		k.get(n)
		k.putNew(small, n)
	}
}

// overwrite shows any block that was freed too early.
func (t *trial) overwrite() {
	t.freeAll()
	t.fill(small)
	t.keeper.readAll(firstPlain)
}

// endNames reads the names before recovery, after it, and after a time with no peer. Then it deletes them.
func (t *trial) endNames() {
	k := newKeeper(t.peer, t.keeper.history, rivalLife)
	t.keeper = k
	k.readAll(firstPlain)
	must(mpool.StatsOf(t.pool))
	t.overwrite()
	t.freeAll()
	k.putNew(small, trialNames) // which keeps the segment
	t.finalize()
	check(t.root)
	t.peer = join(t.options)
	k = newKeeper(t.peer, k.history, rivalLife)
	k.readAll(trialNames)
	if k.getOrLoad(subject, hangLimit/2, func() *hold { return t.alloc(small) }) == nil {
		failf("a load has outlived its peer")
	}
	k.history.verify()
	k.deleteAll()
	unmapLog(k.history)
	ok(t.history.Close())
}
