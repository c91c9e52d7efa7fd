//go:build linux && cgo && mcapool_library

/* Go's threads keep the signal mask of the thread that loads the library. With all signals blocked, they
 * take none that is meant for the program, which may block one later to have it by sigwait or signalfd.
 * Go unblocks those that it needs. Its constructor runs between these two, as it has no priority and is linked first. */
#include <pthread.h>
#include <signal.h>

static sigset_t loaders_mask;

__attribute__((constructor(101))) static void block_signals(void) {
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &loaders_mask);
}

__attribute__((constructor)) static void restore_signals(void) { pthread_sigmask(SIG_SETMASK, &loaders_mask, NULL); }
