//go:build mcapool_steps

package crash

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
)

// Few units and few blocks to a span keep the steps few.
const (
	poolSize = 19 * unit // no class has this size, so the whole pool is an exact span
	small    = unit / 4
	instant  = time.Nanosecond
)

// scenario is one operation of the victim's, and the state that it starts from.
type scenario struct {
	name    string
	through []string // functions in which it must take a step
	victim  func(*victim)
	before  func(*trial) // the rival's part before the victim starts
	during  func(*trial) // and while it is stopped, ahead of the variant's

	size      int           // the victim's block size, if it is not small
	ttl       time.Duration // of the victim's transfers
	from      string        // a function before whose first step the victim only fails to get locks
	committed bool          // pages are committed at creation, and not on demand
	persist   bool
	pins      bool // the rival pins the whole segment
	opens     bool // the victim does not join until its operation
	alone     bool // the rival does not join until the victim has stopped
	deserts   bool // the rival leaves meanwhile, and one of the two must remove the files
	crowded   bool // there may be no room for the rival
	duel      bool // the rival does nothing but during
	waits     bool // a goroutine of the rival's allocates in the background
	slow      bool // so only the steps in through are tried
	fullHouse bool // see lockSpareSlots

	// casualty names a scenario whose victim dies, at its last step in the
	// function diesIn, just before this one's operation.
	casualty, diesIn string
	diesAt           int // or else at this one of those steps, counted from 1

	only     string          // a function outside which no step is tried
	poolSize int             // if not the usual one
	memfd    bool            // the victim inherits the pool
	variants []variant       // if not the usual ones
	queues   []queue.Options // of the queues that the peers use
	purges   bool            // so a queue may have drops
	names    bool            // the peers use the store
	loads    bool            // so the rival may have to wait for the subject's load
}

func scenarios() []scenario {
	return slices.Concat(recoveryScenarios(), lifeScenarios(), allocScenarios(), freeScenarios(), reallocScenarios(), shareScenarios(),
		tableScenarios(), memfdScenarios(), queueScenarios(), nameScenarios(), resizeScenarios())
}

func scenarioNamed(name string) scenario {
	all := scenarios()
	return all[slices.IndexFunc(all, func(s scenario) bool { return s.name == name })]
}

func in(functions ...string) []string { return functions }

func (v *victim) allocSteps(size int) { v.steps(func() { v.expect(v.alloc(size) != nil) }) }
func (v *victim) freeSteps(h *hold)   { v.steps(func() { v.free(h) }) }
func (v *victim) trimSteps()          { v.steps(func() { ok(mpool.Trim(v.pool)) }) }

func (v *victim) reallocSteps(h *hold, size int) { v.steps(func() { v.expect(v.realloc(h, size)) }) }
func (v *victim) importSteps(p parcel)           { v.steps(func() { v.expect(v.receive(p) != nil) }) }

// shared returns a block that the rival may import.
func (v *victim) shared(size int) *hold {
	h := v.alloc(size)
	v.offer(v.share(h))
	return h
}

// holdEveryKind takes a block of its own, a shared one, and one that it transfers.
func (v *victim) holdEveryKind() {
	v.alloc(small)
	v.shared(small)
	v.owe(small)
	for _, gift := range v.Gifts {
		v.receive(gift)
	}
}

func (t *trial) giveShared() { t.gifts = append(t.gifts, t.share(t.alloc(small))) }

func (t *trial) giveTransfer() {
	sent, _ := t.transfer(t.alloc(small))
	t.gifts = append(t.gifts, sent)
}

func (t *trial) freeAll() { t.free(t.holds...) }

// admitNewcomer has one more peer join and allocate, if there is a slot for it.
func (t *trial) admitNewcomer() {
	pool, err := sm.Open(t.options)
	if !granted(err, mpool.ErrUnavailable) {
		if !t.fullHouse {
			ok(err)
		}
		return
	}
	newcomer := &peer{pool: pool}
	for _, size := range []int{small, unit} {
		if h := newcomer.alloc(size); h != nil && size == unit {
			newcomer.share(h)
		}
	}
	t.epilogue = append(t.epilogue, func() {
		newcomer.free(newcomer.holds...)
		newcomer.finalize()
	})
}

func lifeScenarios() []scenario {
	open := func(v *victim) {
		v.steps(v.open)
		v.owe(small) // the rival can import it only if both are in one segment
	}
	leave := func(v *victim) { v.steps(v.finalize) }
	return []scenario{
		{name: "Create", through: in("createMeta", "MarkCommitted", "occupySlot"), victim: open, opens: true, alone: true, committed: true},
		{name: "CreatePersistent", through: in("createMeta"), victim: open, opens: true, alone: true, persist: true},
		{name: "CreateOverAbandonedFiles", through: in("remove", "createMeta"), victim: open, opens: true, alone: true,
			casualty: "CreatePersistent", diesIn: "createMeta", persist: true},
		{name: "Open", through: in("enter"), victim: func(v *victim) { v.steps(v.open) }, opens: true},
		{name: "Attach", through: in("enter", "occupySlot"), victim: open, opens: true, during: (*trial).admitNewcomer},
		{name: "AttachWhileTheOtherPeerLeaves", through: in("enter"), victim: open, opens: true, during: func(t *trial) {
			t.finalize()
			t.peer = join(t.options)
		}},
		{name: "Finalize", through: in("vacate", "leave"), during: (*trial).admitNewcomer, victim: func(v *victim) {
			v.free(v.alloc(small))
			leave(v)
		}},
		{name: "FinalizeWithLeaks", through: in("reclaimBlocks", "freeRecord"), before: (*trial).giveShared, victim: func(v *victim) {
			v.holdEveryKind()
			leave(v)
		}},
		{name: "FinalizeAsTheLastPeer", through: in("remove", "unlink"), alone: true, victim: leave},
		{name: "FinalizeWhileTheOtherPeerLeaves", through: in("leave"), deserts: true, duel: true, victim: leave, during: func(t *trial) {
			t.finalize()
			t.peer = nil
		}},
		{name: "FinalizePersistent", through: in("reclaimBlocks"), alone: true, persist: true, victim: func(v *victim) {
			v.holdEveryKind()
			leave(v)
		}},
	}
}

func allocScenarios() []scenario {
	allocOf := func(size int) func(*victim) { return func(v *victim) { v.allocSteps(size) } }
	const overHalf = 10 * unit
	return []scenario{
		{name: "AllocCached", through: in("Alloc"), victim: func(v *victim) {
			v.free(v.alloc(small))
			v.allocSteps(small)
		}},
		{name: "AllocRefillsFromItsSpan", through: in("fromCache"), victim: func(v *victim) {
			v.alloc(small)
			v.allocSteps(small)
		}},
		{name: "AllocRefillsFromAnOffer", through: in("Withdraw"), victim: allocOf(small), before: func(t *trial) {
			t.alloc(small)
			ok(mpool.Trim(t.pool))
		}},
		{name: "AllocOpensASpan", through: in("Claim", "OpenBlocks"), committed: true, victim: allocOf(small)},
		{name: "AllocCommitsOnDemand", through: in("commit"), victim: allocOf(small)},
		{name: "AllocOpensASpanOfSeveralUnits", through: in("ClaimTails"), size: unit * 3 / 2, victim: allocOf(unit * 3 / 2)},
		{name: "AllocExact", through: in("placeAnywhere", "ClaimTails"), crowded: true, victim: allocOf(poolSize)},
		{name: "AllocReusesAnExactSpan", through: in("takeOffered"), size: poolSize, crowded: true, victim: func(v *victim) {
			v.free(v.alloc(poolSize))
			v.allocSteps(poolSize)
		}},
		{name: "AllocSweepsUnderPressure", through: in("sweep", "Retire", "unclaimTails"), crowded: true, victim: allocOf(3 * unit),
			before: func(t *trial) {
				t.alloc(15 * unit)
				t.free(t.alloc(2*unit), t.alloc(small))
				t.alloc(unit / 2)
			}},
		{name: "OneOfTwoPeersGetsALongRun", through: in("ClaimTails"), duel: true, victim: allocOf(overHalf), during: func(t *trial) {
			won := t.alloc(overHalf) != nil
			t.epilogue = append(t.epilogue, func() {
				if !t.variant.kill && won != t.refused {
					failf("the rival was served: %v; the victim was served: %v", won, !t.refused)
				}
			})
		}},
		{name: "AllocContextWaits", through: in("Enter", "Arm", "Disarm", "Leave"), size: unit, crowded: true, waits: true,
			before: func(t *trial) { t.alloc(18 * unit) }, victim: waitForOwnBlock, during: waitAlongside},
		{name: "AWaiterTakesATurn", through: in("TakeTurn", "EndTurn", "Enter"), size: unit, crowded: true, waits: true, duel: true, slow: true,
			before: func(t *trial) { t.alloc(16 * unit) }, victim: takeATurn, during: waitAlongside},
		{name: "AFreeWakesAnotherPeer", through: in("wakeFirst", "Peer"), size: unit, crowded: true, waits: true,
			before: func(t *trial) { t.alloc(18 * unit) }, victim: wakeAnotherPeer, during: waitAlongside},
		{name: "TrimSparesWhatOthersTake", through: in("Retire", "ReleaseData"), crowded: true, victim: (*victim).trimSteps,
			before: func(t *trial) {
				t.alloc(14 * unit)
				t.free(t.alloc(2*unit), t.alloc(small))
			}},
		{name: "TrimKeepsLittleFromOthers", through: in("ReleaseData"), duel: true, committed: true, victim: (*victim).trimSteps,
			before: func(t *trial) { t.alloc(15 * unit) }, during: func(t *trial) {
				if got := len(t.fill(unit)); got < 3 {
					failf("a peer that stopped in Trim left %d of the 4 vacant units", got)
				}
			}},
		{name: "TrimLeavesPinnedPages", through: in("releaseRun", "SetRange"), crowded: true, committed: true, pins: true, victim: (*victim).trimSteps,
			before: func(t *trial) { t.alloc(16 * unit) }},
		{name: "ARegisteredBlockIsWithheld", through: in("markBlock", "CASMarked", "FreeAndOffer"), victim: freeRegistered},
	}
}

// freeRegistered frees a block before it deregisters it.
func freeRegistered(v *victim) {
	h := v.alloc(small)
	v.steps(func() {
		r := must(v.pool.Register(h.Bytes()[:1], mpool.LocalWrite))
		v.free(h)
		ok(v.pool.Deregister(r))
	})
}

// waitForOwnBlock waits in a full pool for a free by another goroutine.
func waitForOwnBlock(v *victim) {
	last := v.alloc(unit)
	v.forget(last)
	v.steps(func() {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		freed := begin(func() {
			time.Sleep(time.Millisecond)
			ok(v.pool.Free(last.Buffer))
			if v.StopAt > 0 { // the rival may take the block
				time.AfterFunc(5*time.Millisecond, cancel)
			}
		})
		v.expect(v.keep(mpool.AllocContext(ctx, v.pool, unit, 0)) != nil)
		ok(<-freed)
	})
}

// awaitWaits returns once so many calls of AllocContext have had to wait.
func awaitWaits(pool mpool.Mpool, n int64) {
	for must(mpool.StatsOf(pool)).Waits < n {
		time.Sleep(time.Millisecond)
	}
}

// takeATurn frees room for two waiters, of which the second is served once the first's turn has ended.
func takeATurn(v *victim) {
	room := v.alloc(3 * unit)
	v.forget(room)
	waiters := []*peer{{pool: v.pool}, {pool: v.pool}}
	var served []<-chan error
	for i, w := range waiters {
		served = append(served, begin(func() { w.keep(mpool.AllocContext(context.Background(), w.pool, unit, 0)) }))
		awaitWaits(v.pool, int64(i+1))
	}
	time.Sleep(core.PollInterval) // the first has waited long enough for a turn
	v.steps(func() {
		ok(v.pool.Free(room.Buffer))
		ok(errors.Join(<-served[0], <-served[1]))
	})
	v.holds = slices.Concat(waiters[0].holds, waiters[1].holds)
}

// wakeAnotherPeer frees the last block while a second peer of the victim's waits for it.
func wakeAnotherPeer(v *victim) {
	last, other := v.alloc(unit), join(v.Options)
	ctx, cancel := context.WithCancel(context.Background())
	served := begin(func() {
		if h := other.keep(mpool.AllocContext(ctx, other.pool, unit, 0)); h != nil {
			other.free(h)
		}
	})
	awaitWaits(other.pool, 1)
	time.Sleep(5 * time.Millisecond) // for it to enter the line
	v.freeSteps(last)
	cancel()
	ok(<-served)
	other.finalize()
}

// waitAlongside starts a sleeper, which must be served however the victim ends.
func waitAlongside(t *trial) {
	sleeper := &peer{pool: t.pool}
	served := begin(func() { sleeper.free(sleeper.keep(mpool.AllocContext(context.Background(), sleeper.pool, unit, 0))) })
	t.epilogue = append(t.epilogue, func() {
		t.freeAll()
		ok(<-served)
	})
}

func freeScenarios() []scenario {
	return []scenario{
		{name: "Free", through: in("markDirty"), victim: func(v *victim) {
			h := v.alloc(small)
			ok(mpool.Trim(v.pool)) // the span is no longer dirty
			v.freeSteps(h)
		}},
		{name: "FreeInAFullSpan", through: in("markDirty"), size: unit, victim: func(v *victim) {
			h := v.alloc(unit)
			ok(mpool.Trim(v.pool)) // nor is it on offer, so only the mark leads to it
			v.freeSteps(h)
		}},
		{name: "FreeSpills", through: in("spill"), victim: func(v *victim) {
			for range 36 {
				v.alloc(small)
			}
			v.free(v.holds[:32]...)
			v.freeSteps(v.holds[0])
		}},
		{name: "FreeSlice", through: in("FreeSlice"), victim: func(v *victim) {
			v.free(v.alloc(small))
			h := v.alloc(small)
			v.forget(h)
			v.steps(func() { ok(mpool.FreeSlice(v.pool, h.Bytes())) })
		}},
		{name: "FreeExact", through: in("OfferBlock"), size: poolSize, crowded: true, victim: func(v *victim) { v.freeSteps(v.alloc(poolSize)) }},
		{name: "TheLastFreeRacesAnImport", through: in("freeRecord"), victim: func(v *victim) { v.freeSteps(v.shared(small)) }},
		{name: "FreeOfASharedBlockThatOthersHold", through: in("removeHolder"), before: (*trial).giveShared,
			victim: func(v *victim) { v.freeSteps(v.receive(v.Gifts[0])) }},
	}
}

func reallocScenarios() []scenario {
	resize := func(from, to int) func(*victim) { return func(v *victim) { v.reallocSteps(v.alloc(from), to) } }
	return []scenario{
		{name: "ReallocInPlace", through: in("reissue"), victim: resize(small, small-100)},
		{name: "ReallocGrows", through: in("lengthen", "commit"), victim: resize(8*unit, 11*unit)},
		{name: "ReallocGrowsOverAFreeSpan", through: in("Retire", "lengthen"), victim: func(v *victim) {
			h := v.alloc(8 * unit)
			v.free(v.keep(v.pool.Alloc(unit, 8*unit)))
			v.reallocSteps(h, 10*unit)
		}},
		{name: "ReallocSlides", through: in("moveStart", "Absorb", "cut"), crowded: true, victim: func(v *victim) {
			below, h := v.alloc(8*unit), v.alloc(9*unit)
			v.free(below)
			v.reallocSteps(h, 16*unit)
		}},
		{name: "ReallocShrinks", through: in("unclaimTails"), victim: resize(4*unit, unit)},
		{name: "ReallocMoves", through: in("move"), victim: resize(small, 2*small)},
		{name: "ReallocToNothing", through: in("reissue", "Free"), victim: func(v *victim) {
			h := v.alloc(small)
			v.forget(h)
			v.steps(func() { must(v.pool.Realloc(h.Buffer, 0)) })
		}},
		{name: "ReallocOfASharedBlock", through: in("Unshare"), victim: func(v *victim) { v.reallocSteps(v.shared(small), small-100) }},
		{name: "ReallocGrowsASharedBlock", through: in("lengthen", "Unshare"), victim: func(v *victim) { v.reallocSteps(v.shared(8*unit), 10*unit) }},
		{name: "ReallocMovesASharedBlock", through: in("move", "Unshare"), victim: func(v *victim) {
			v.free(v.alloc(2 * small))
			v.reallocSteps(v.shared(small), 2*small)
		}},
	}
}

func shareScenarios() []scenario {
	// A handle that dies with its sender leaves a block that only its deadline frees.
	transfer := func(v *victim, h *hold) {
		v.steps(func() {
			_, sent := v.transfer(h)
			v.expect(sent)
		})
	}
	importGift := func(v *victim) { v.importSteps(v.Gifts[0]) }
	expired := func(v *victim) parcel {
		sent, _ := v.transfer(v.alloc(small))
		time.Sleep(20 * time.Millisecond)
		v.offer(sent)
		return sent
	}
	return []scenario{
		{name: "Share", through: in("newRecord"), victim: func(v *victim) {
			h := v.alloc(small)
			v.steps(func() { v.offer(v.share(h)) })
		}},
		{name: "Transfer", through: in("ExpectExpiry"), ttl: instant, victim: func(v *victim) { transfer(v, v.alloc(small)) }},
		{name: "TransferOfASharedBlock", through: in("Unshare"), ttl: instant, victim: func(v *victim) { transfer(v, v.shared(small)) }},
		{name: "ImportOfASharedBlock", through: in("addHolder"), before: (*trial).giveShared, victim: importGift},
		{name: "AnImportRacesTheLastFree", through: in("addHolder"), before: (*trial).giveShared, victim: importGift, during: (*trial).freeAll},
		{name: "AnImportRacesARealloc", through: in("addHolder"), before: (*trial).giveShared, victim: importGift,
			during: func(t *trial) { t.realloc(t.holds[0], small-100) }},
		{name: "AnImportRacesTheReuseOfItsRecord", through: in("addHolder"), before: (*trial).giveShared, victim: importGift, during: func(t *trial) {
			t.freeAll()
			t.share(t.alloc(small))
		}},
		{name: "ImportOfATransfer", through: in("importTransfer"), before: (*trial).giveTransfer, victim: importGift},
		{name: "TwoImportsRaceForATransfer", through: in("importTransfer"), before: (*trial).giveTransfer, victim: importGift,
			during: func(t *trial) { t.receive(t.gifts[0]) }},
		// A handle that is stale from the start is refused with no step, so a valid one follows.
		{name: "ImportOfStaleHandles", through: in("addHolder"),
			before: func(t *trial) {
				t.giveShared()
				t.giveTransfer()
				t.receive(t.gifts[1])
				t.freeAll()
				t.giveShared()
			},
			victim: func(v *victim) {
				v.steps(func() {
					if v.receive(v.Gifts[0]) != nil || v.receive(v.Gifts[1]) != nil {
						failf("a stale handle was imported")
					}
					v.expect(v.receive(v.Gifts[2]) != nil)
				})
			}},
		{name: "ImportOfAnExpiredTransfer", through: in("Expire"), ttl: instant, victim: func(v *victim) {
			sent := expired(v)
			v.steps(func() {
				if v.receive(sent) != nil {
					failf("an expired transfer was imported")
				}
			})
		}},
		{name: "ReclaimingAnExpiredTransfer", through: in("reclaimBlocks"), ttl: instant, victim: func(v *victim) {
			expired(v)
			v.steps(func() { must(mpool.StatsOf(v.pool)) })
		}},
	}
}

func recoveryScenarios() []scenario {
	reap := func(v *victim) { v.steps(func() { must(mpool.StatsOf(v.pool)) }) }
	after := func(name, casualty, diesIn string, through ...string) scenario {
		return scenario{name: name, through: through, casualty: casualty, diesIn: diesIn, victim: reap}
	}
	return []scenario{
		{name: "HoldEveryKind", through: in("Alloc"), before: (*trial).giveShared, victim: func(v *victim) {
			v.holdEveryKind()
			v.free(v.alloc(small))
			v.allocSteps(small)
		}},
		{name: "RecoveryOnJoining", through: in("reclaimBlocks", "MarkSender", "freeRecord"), casualty: "HoldEveryKind", diesIn: "Alloc",
			before: (*trial).giveShared, opens: true, victim: func(v *victim) { v.steps(v.open) }},
		{name: "RecoveryKeepsNewcomersOutOfTheSlot", through: in("reclaimBlocks", "vacate"), casualty: "HoldEveryKind", diesIn: "Alloc",
			fullHouse: true, victim: reap, during: (*trial).admitNewcomer},
		{name: "RecoveryByTheHeirToTheSlot", through: in("occupySlot", "reclaimBlocks"), casualty: "HoldEveryKind", diesIn: "Alloc",
			fullHouse: true, opens: true, from: "occupySlot", victim: func(v *victim) { v.steps(v.open) }},
		{name: "RecoveryBeforeARefusal", through: in("searchUntilQuiet", "reclaimBlocks"), casualty: "AllocCommitsOnDemand", diesIn: "Publish",
			crowded: true, before: func(t *trial) { t.alloc(18 * unit) }, victim: func(v *victim) { v.allocSteps(unit) }},
		after("RecoveryOfAClaim", "AllocOpensASpanOfSeveralUnits", "ClaimTails", "repairSpan", "unclaimTails"),
		after("RecoveryOfAHalfOpenSpan", "AllocOpensASpan", "OpenBlocks", "repairSpan", "Retire"),
		after("RecoveryOfAGrowingSpan", "ReallocGrows", "ClaimTails", "repairSpan", "unclaimTails"),
		after("RecoveryOfASlide", "ReallocSlides", "Absorb", "repairSpan"),
		after("RecoveryOfAHalfMadeRecord", "Share", "Set", "freeRecord"),
	}
}
