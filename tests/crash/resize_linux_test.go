//go:build mcapool_steps

package crash

import (
	"slices"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

// grownSize lies in another word of each bitmap than poolSize, and no class has it either.
const grownSize = 67 * unit

func resizeScenarios() []scenario {
	resize := func(v *victim) {
		v.holdEveryKind()
		v.steps(func() { ok(sm.Resize(v.pool, grownSize)) })
	}
	// The usual ending wants the size that the pool has come to.
	settle := func(t *trial) {
		t.epilogue = append(t.epilogue, func() {
			if t.stopAt == 0 || !t.variant.kill {
				t.wantSize(grownSize)
			}
			t.options.Size = t.wantSize(poolSize, grownSize)
			t.openAndFindNoExcess()
			if t.stopAt%2 == 0 { // what the victim left must not count as part of a smaller resize
				t.options.Size = max(t.options.Size, grownSize-2*unit)
				ok(sm.Resize(t.pool, t.options.Size))
				t.inspect()
			}
		})
	}
	meanwhile := func(t *trial) {
		t.wantSize(poolSize, grownSize)
		t.admitNewcomer()
	}
	through := in("prepareGrowth", "Grow")
	return []scenario{
		{name: "Resize", through: through, victim: resize, before: settle, during: meanwhile, committed: true},
		{name: "ResizeOnDemand", through: through, victim: resize, before: settle, during: meanwhile},
	}
}

// wantSize returns the size on which the rival and the checker agree.
func (t *trial) wantSize(allowed ...int) int {
	size, seen := check(t.root).Size, must(mpool.StatsOf(t.pool)).CapacityBytes
	if !slices.Contains(allowed, size) || seen != int64(size) {
		failf("the checker sees %d bytes and the rival %d, want one of %d", size, seen, allowed)
	}
	return size
}

func (t *trial) openAndFindNoExcess() {
	join(t.options).finalize()
	report := check(t.root)
	if backed := backedBytes(report); backed > int64(report.Size) {
		failf("after an Open, a pool of %d bytes has %d in pages", report.Size, backed)
	}
}
