//go:build mcapool_steps

package crash

import "slices"

func nameScenarios() []scenario {
	all := slices.Concat(putScenarios(), getAndDeleteScenarios(), loadScenarios())
	for i := range all {
		all[i].names, all[i].variants = true, nameVariants
	}
	after := recoveryOf("Name", all)
	return append(all,
		after("AClaimedBucket", "NameGetLinksABucket", "link", 2, "Recover", "Recover"),
		after("ALinkedBucket", "NameGetLinksABucket", "link", 4, "Recover", "neverLinked"),
		after("AnUncountedHold", "NamePut", "Attach", 2, "Recover", "Release"),
		after("ACountedHold", "NamePut", "Change", 2, "Recover", "Confirm", "freeRecord"),
		after("AReplacement", "NameReplace", "link", 4, "Recover", "neverLinked", "finishRemoval", "freeRecord"),
		after("AHalfEndedHold", "NameDelete", "Change", 2, "Recover", "Confirm", "freeRecord"),
		after("ALoad", "NameLoad", "link", 4, "Recover", "neverLinked", "remove", "wakeWaiters"),
	)
}

// leave returns the rival's part that stores some names.
func leave(names ...int) func(*trial) {
	return func(t *trial) {
		t.fixSeed()
		t.keeper.putNew(small, names...)
	}
}

func putScenarios() []scenario {
	put := func(n int) func(*victim) {
		return func(v *victim) {
			h := v.alloc(small)
			v.steps(func() { v.keeper.put(n, h) })
		}
	}
	fillTable := func(t *trial) {
		leave(predecessor)(t)
		h := t.alloc(small)
		for n := range len(t.nameArea().Entries()) - 1 {
			t.keeper.put(firstPlain+n, h)
		}
	}
	return []scenario{
		{name: "NamePutAddsTheArea", through: in("Names"), only: "Names", victim: put(subject)},
		{name: "NamePutTheFirst", through: in("grow"), only: "claimUnused", before: leave(), victim: put(subject)},
		{name: "NamePut", through: in("Claim", "newRecord", "Attach", "link"), before: leave(predecessor, successor), victim: put(subject)},
		{name: "NamePutAfterItsTwin", through: in("link"), only: "Insert", before: leave(twin), victim: put(subject)},
		{name: "NamePutALongOne", through: in("Claim"), only: "Claim", before: leave(subject), victim: put(longName)},
		{name: "NamePutGrowsTheTable", through: in("grow"), only: "claimUnused", before: fillTable, victim: put(subject)},
		{name: "NameReplace", through: in("link", "Seek", "Release", "freeRecord"), only: "Insert", before: leave(predecessor, subject, twin), victim: put(subject)},
		{name: "NamePutAThirdOnAMessagesBlock", through: in("Change"), only: "Attach", queues: plainQueue, before: (*trial).leaveTwoNamesAndAMessage,
			victim: func(v *victim) {
				h := v.keeper.get(twin)
				v.steps(func() { v.keeper.put(successor, h) })
			}},
	}
}

func (t *trial) leaveTwoNamesAndAMessage() {
	leave(subject)(t)
	h := t.keeper.get(subject)
	t.keeper.put(twin, h)
	t.clerk.send(t.clerk.openSender(0), h)
}

func getAndDeleteScenarios() []scenario {
	remove := func(v *victim) { v.steps(func() { v.expect(v.keeper.remove(subject)) }) }
	return []scenario{
		{name: "NameGetAndFree", through: in("addHolder", "removeHolder"), before: leave(twin, subject),
			victim: func(v *victim) {
				v.keeper.get(predecessor) // which maps the area
				v.steps(func() {
					if h := v.keeper.get(subject); h != nil {
						v.free(h)
					}
				})
			}},
		{name: "NameFreeAsTheLastHolder", through: in("freeRecord"), before: leave(subject), victim: func(v *victim) {
			h := v.keeper.get(subject)
			v.keeper.remove(subject)
			v.freeSteps(h)
		}},
		{name: "NameGetLinksABucket", through: in("link"), only: "linkBucket", before: leave(longName),
			victim: func(v *victim) { v.steps(func() { v.keeper.get(subject) }) }},
		{name: "NameDelete", through: in("Seek", "Release", "freeRecord"), only: "Remove", before: leave(predecessor, twin, subject, successor), victim: remove},
		{name: "NameDeleteOneOfAMessagesBlock", through: in("Change"), only: "Release", queues: plainQueue, before: (*trial).leaveTwoNamesAndAMessage, victim: remove},
	}
}

func loadScenarios() []scenario {
	awaited := func(t *trial) {
		leave(predecessor, twin)(t)
		t.nameArea().AwaitLoads()
	}
	load := func(produce func(*victim, *hold) *hold) func(*victim) {
		return func(v *victim) {
			h := v.alloc(small)
			v.share(h) // NamePut has these steps
			v.steps(func() {
				v.keeper.getOrLoad(subject, hangLimit, func() *hold {
					if !slices.Contains(v.holds, h) { // the first load lost to a Put, which the rival has since deleted
						return nil
					}
					return produce(v, h)
				})
			})
		}
	}
	return []scenario{
		{name: "NameLoad", through: in("beginLoad", "Attach", "wakeWaiters"), only: "tryLoad", loads: true, before: awaited,
			victim: load(func(_ *victim, h *hold) *hold { return h })},
		{name: "NameLoadFails", through: in("wakeWaiters"), only: "Remove", loads: true, before: awaited,
			victim: load(func(*victim, *hold) *hold { return nil })},
		{name: "NameLoadLosesToAPut", through: in("Release", "Change"), only: "Release", loads: true, before: awaited,
			victim: load(func(v *victim, h *hold) *hold {
				if other := v.alloc(small); other != nil {
					v.keeper.put(subject, other)
				}
				return h
			})},
		{name: "NameFinalizeEndsALoad", through: in("remove"), only: "Recover", loads: true, before: awaited, victim: func(v *victim) {
			a := v.nameArea()
			must(a.Insert(must(a.Claim(nameOf(subject), nil, true)), nameOf(subject), ifMissing))
			v.steps(v.finalize)
		}},
	}
}
