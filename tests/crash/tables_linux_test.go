//go:build mcapool_steps

package crash

// tableScenarios reach the metadata that is backed only once it is needed.
func tableScenarios() []scenario {
	const tiny, firstRecords = 64, 1024
	shareTiny := func(p *peer, blocks int) {
		for range blocks {
			p.share(p.alloc(tiny))
		}
	}
	return []scenario{
		{name: "ShareGrowsTheRecordTable", through: in("MoreRecords"), only: "newRecord", poolSize: 80 * unit,
			before: func(t *trial) {
				t.alloc(70 * unit)
				shareTiny(t.peer, firstRecords)
			},
			during: func(t *trial) { shareTiny(t.peer, 2) },
			victim: func(v *victim) {
				h := v.alloc(small)
				v.steps(func() { v.offer(v.share(h)) })
			}},
		{name: "AllocOpensASpanOfASmallClass", through: in("Claim", "OpenBlocks"), size: tiny, poolSize: 2 * unit,
			victim: func(v *victim) { v.allocSteps(tiny) }},
		{name: "AllocCachedOfASmallClass", through: in("Alloc"), size: tiny, poolSize: 2 * unit, victim: func(v *victim) {
			v.free(v.alloc(tiny))
			v.allocSteps(tiny)
		}},
		{name: "TrimRetiresASpanOfASmallClass", through: in("Retire"), only: "Retire", size: tiny, poolSize: 2 * unit,
			victim: func(v *victim) {
				v.free(v.alloc(tiny))
				v.trimSteps()
			}},
	}
}
