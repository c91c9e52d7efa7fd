// Package soak runs every component under random calls and real faults, and
// checks that nothing is lost or left behind.
//
// "make soak" runs it for SOAK in all, 20 minutes by default, on this machine and
// in the guest. One scenario, for its share of that time and with a printed seed:
//
//	go test -v -run 'Soak/sm-file' ./tests/soak -soak 20m -seed 1
//
// A seed repeats the choices, and not the timing of processes.
//
// # Who takes part
//
//	director  the test. It has mount and IPC namespaces of its own, a small tmpfs,
//	          and no CAP_IPC_LOCK. It starts the workers and causes the faults.
//	survivor  the worker that lasts through every scenario, and is audited.
//	victim    a worker that may be stopped or killed, and ends with its round.
//	lane      a worker's succession of pools. Each worker has two side by side.
//	user      one of the goroutines that call a lane's pool.
//	board     shared memory in which all of them post handles and keep counts.
//
// # A round
//
// In the storm, the director switches some of the scenario's faults on and off.
// Users stamp every byte that they are granted and verify it before they give it
// up. A call may fail only with a kind of error that the round's faults explain,
// and must leave its buffer as it was. Each pool ends with the heap's checker, and
// with statistics that match what is held.
//
// In the calm, the faults are lifted and the victims killed. Each of the survivor's
// pools must then grant its whole capacity as one buffer. Once they are finalized,
// its inventory must show nothing that was not there at its start: descriptors,
// mappings, goroutines, threads, pinned bytes, huge pages, System V segments, files
// and child processes.
//
// With ten seconds or more for each scenario, every fault must be seen to bite and
// every system call on the list must have failed, in extra rounds if need be.
//
// # What only victims meet
//
// Memory stays mapped by design after a failed unpin, and after a Finalize that
// finds buffers held. So munlock and the verbs ioctl fail only in victims, and only
// victims leak.
//
// # The mixed scenario
//
// TestMixedPeers has a quarter of the time, and "make soak-mixed KILLS=100000 SEED=1" runs it alone.
// Peers in Go, C and Python use queues, a topic, names and budgets in one segment, and resize it,
// while they are killed and stopped. The test's own peer, the witness, must get on meanwhile, and
// the checker must pass throughout. Every byte that a peer receives or gets is verified.
//
// After a round of 500 kills, each message that was sent must have been acknowledged in each of its
// queues, and one buffer must be able to take the whole pool. A segment cannot shrink, so once it
// has its greatest size it must go with its last peer and leave nothing, and a new one begins.
package soak
