//go:build mcapool_steps

package crash

import (
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

func memfdScenarios() []scenario {
	return []scenario{
		{name: "InheritAMemfd", through: in("Inherit", "occupySlot"), memfd: true, opens: true, victim: func(v *victim) {
			v.steps(v.open)
			v.owe(small)
		}},
		{name: "AllocCommitsInAMemfd", through: in("commit"), memfd: true, victim: func(v *victim) { v.allocSteps(small) }},
		{name: "TrimInAMemfd", through: in("ReleaseData"), only: "releaseRun", memfd: true, poolSize: unit, crowded: true, victim: (*victim).trimSteps, before: func(t *trial) {
			t.free(t.alloc(unit))
		}},
		{name: "FinalizeInAMemfd", through: in("vacate"), memfd: true, victim: func(v *victim) {
			v.shared(small)
			v.steps(v.finalize)
		}},
	}
}

// export also gives the trial its only way to a memfd's metadata.
func (t *trial) export(cmd *exec.Cmd) {
	ok(sm.Export(t.pool, cmd))
	t.segment = cmd.ExtraFiles[len(cmd.ExtraFiles)-2]
}

func (t *trial) inspectMemfd() format.Usage {
	mem := must(unix.Mmap(int(t.segment.Fd()), 0, int(must(t.segment.Stat()).Size()), unix.PROT_READ, unix.MAP_SHARED))
	defer func() { ok(unix.Munmap(mem)) }()
	view := format.NewView(mem, must(format.ReadHead(mem[:format.HeadSize])).Identity)
	if len(mem) > format.QueueAreaSize {
		view.Queues = format.NewQueueArea(mem[len(mem)-sys.RoundUp(format.QueueAreaSize, unix.Getpagesize()):])
	}
	if problems := view.Problems(); len(problems) > 0 {
		failf("the checker found: %s", strings.Join(problems, "; "))
	}
	return view.Usage()
}

// auditMemfd is peer.audit for a pool that has no files.
func (t *trial) auditMemfd() {
	t.freeAll()
	whole := must(t.pool.Alloc(t.options.Size, 0))
	must(mpool.StatsOf(t.pool))
	if usage := t.inspectMemfd(); usage.Live.Buffers != 1 || len(usage.Peers) != 1 {
		failf("with one peer that holds the whole pool, the segment has %+v", usage)
	}
	ok(t.pool.Free(whole))
}
