// Package crash tests that a shared pool survives its peers, with real processes
// and real signals.
//
// TestAPeerMayStopOrDieAtEveryStep needs the build tag mcapool_steps; run it with
// "make steps". For each step of each scenario, a child stops itself there, a
// rival peer works on the pool, and the child is killed or continued. The checker
// must pass throughout, every buffer must keep its pattern, and at the end one
// buffer must be able to take the whole pool.
//
// TestWorkersMayBeKilledAtRandom makes the same demands of busy workers, and
// the other tests named KilledAtRandom of those that use queues and names. The flag
// -kills sets their length, and "make kills" runs 10,000.
//
// Peers that use queues log each call in a ledger outside the pool. Each message whose
// Send returned nil must be acknowledged or counted as dropped, be with one living
// receiver at a time, and have its deliveries in order and within MaxDeliveries.
//
// Peers that use names log each call in a history, which must be linearizable. A call
// that a kill cut off has taken effect before the death, or never does.
//
// The tests named TestNoDamaged overwrite metadata under working peers.
//
// # Hazards
//
// These are the ways in which such a heap tends to go wrong, and their tests.
// "Step" is the first test above, "suite" is mpool/mpooltest and "heap" is
// internal/heap.
//
//	A span changes class while a hint, a scan or a handle still refers to it
//	    TestHintsAndHandlesDieWithTheirSpansClass
//	    Step/AllocCached, Step/AllocRefillsFromAnOffer
//	Memory that one peer frees never reaches the peer that allocates
//	    TestAProducerGetsBackWhatItsConsumerFrees
//	Each refusal walks the whole pool
//	    heap: TestARefusalReadsNoBlockOfAFullPool
//	Two requests for a long run defeat each other
//	    Step/OneOfTwoPeersGetsALongRun
//	Idle spans fragment the pool
//	    heap: TestSmallSpansDoNotSplitTheRoomForLargeBlocks
//	    suite: Full/FreedMemoryServesAnySizeWhoeverFreedIt
//	Recovery frees the blocks of the slot's next owner
//	    Step/RecoveryKeepsNewcomersOutOfTheSlot, Step/RecoveryByTheHeirToTheSlot
//	A block is freed under its importer
//	    Step/AnImportRacesTheLastFree, Step/TheLastFreeRacesAnImport
//	Trim wipes a block that has just been allocated
//	    Step/TrimSparesWhatOthersTake
//	Trim takes pages from under a device
//	    TestTrimReleasesNothingWhileAnotherPeerPins
//	    TestTrimUnpinsARegionBeforeItsPagesGo
//	A call is still running when Finalize unmaps
//	    suite: Finalize/RacingCallsSucceedOrAreClosed
//	A P appears that has no cache, or the race detector misses a handover
//	    suite: Concurrent/GOMAXPROCSMayChange, Concurrent/FreeHappensBeforeTheNextAlloc
//	Ps contend for a counter in Alloc and Free
//	    heap: TestTheFastPathWritesNothingSharedButItsBlock
package crash
