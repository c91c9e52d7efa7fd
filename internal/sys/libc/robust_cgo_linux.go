//go:build cgo

package libc

/*
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

static pthread_t thread;
static sem_t started, stopping;
static uint32_t owner;
// A stack from the C library has megabytes, and stays mapped after its thread.
static _Alignas(64) char stack[256 << 10];

static void await(sem_t *s) {
	while (sem_wait(s))
		;
}

static void *park(void *head) {
	owner = syscall(SYS_set_robust_list, head, 3 * sizeof(void *)) ? 0 : syscall(SYS_gettid);
	sem_post(&started);
	if (owner)
		await(&stopping);
	return NULL;
}

static uint32_t start(uintptr_t head) {
	pthread_attr_t attr;
	if (owner || pthread_attr_init(&attr))
		return owner;
	sem_init(&started, 0, 0);
	sem_init(&stopping, 0, 0);
	pthread_attr_setstack(&attr, stack, sizeof stack);
	// The thread inherits this mask, and so runs none of the program's handlers.
	sigset_t all, former;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &former);
	int refused = pthread_create(&thread, &attr, park, (void *)head);
	pthread_sigmask(SIG_SETMASK, &former, NULL);
	pthread_attr_destroy(&attr);
	if (refused)
		return 0;
	await(&started);
	if (!owner)
		pthread_join(thread, NULL);
	return owner;
}

static void stop(void) {
	if (owner) {
		sem_post(&stopping);
		pthread_join(thread, NULL);
		owner = 0;
	}
}
*/
import "C"

// SetRobustList returns the id of a thread whose robust list is the one at head, or
// 0 if there can be none. Calls give the same head, and do not overlap.
//
// A thread has one list, and the C library uses those of Go's threads. So one
// more is parked, by C: Go ends the process when it is refused a thread.
func SetRobustList(head uintptr) uint32 { return uint32(C.start(C.uintptr_t(head))) }

// ReleaseRobustList ends the thread, once the list is empty.
func ReleaseRobustList() { C.stop() }
