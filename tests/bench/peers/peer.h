/* What every peer program shares. A peer is run as
 *
 *     peer OPERATIONS THREADS [ARGUMENT...]
 *
 * and prints the nanoseconds in which each thread did OPERATIONS operations.
 * Setting up and warming up are not timed. This header is C and C++. */
#ifndef PEER_H
#define PEER_H

#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { PEER_MAX_THREADS = 64 };

static inline void peer_check(int ok, const char *what) {
	if (!ok) {
		fprintf(stderr, "failed: %s\n", what);
		exit(1);
	}
}

static inline long peer_argument(int argc, char **argv, int i) {
	char *end;
	peer_check(i < argc, "too few arguments");
	long n = strtol(argv[i], &end, 10);
	peer_check(n > 0 && *end == '\0', "an argument is not a positive number");
	return n;
}

static inline int64_t peer_now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return (int64_t)t.tv_sec * 1000000000 + t.tv_nsec;
}

/* Volatile, so that the compiler can drop neither the writes nor the block. */
static inline void peer_touch(void *block, size_t size) {
	((volatile char *)block)[0] = 1;
	((volatile char *)block)[size - 1] = 1;
}

/* Returns zeroed memory that forked processes share. */
static inline void *peer_shared(size_t size) {
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	peer_check(memory != MAP_FAILED, "mmap");
	return memory;
}

/* Returns a barrier for so many threads or forked processes. */
static inline pthread_barrier_t *peer_barrier(long count) {
	pthread_barrier_t *barrier = (pthread_barrier_t *)peer_shared(sizeof *barrier);
	pthread_barrierattr_t shared;
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	peer_check(pthread_barrier_init(barrier, &shared, (unsigned)count) == 0, "pthread_barrier_init");
	return barrier;
}

/* A loop does n operations as the given thread. */
typedef void peer_loop(int thread, long n);

struct peer_thread {
	pthread_t id;
	int index;
	long warmup, operations;
	peer_loop *loop;
	pthread_barrier_t *warm;
	int64_t began, ended;
};

static inline void *peer_work(void *arg) {
	struct peer_thread *t = (struct peer_thread *)arg;
	t->loop(t->index, t->warmup);
	pthread_barrier_wait(t->warm);
	t->began = peer_now();
	t->loop(t->index, t->operations);
	t->ended = peer_now();
	return NULL;
}

static inline void peer_start_thread(struct peer_thread *t) {
	peer_check(pthread_create(&t->id, NULL, peer_work, t) == 0, "pthread_create");
}

static inline void peer_join_thread(struct peer_thread *t) { pthread_join(t->id, NULL); }

static inline void peer_start_process(struct peer_thread *t) {
	pid_t child = fork();
	peer_check(child >= 0, "fork");
	if (child == 0) {
		/* If one fails, the parent exits and the others must not wait for ever. */
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		peer_work(t);
		exit(0);
	}
}

static inline void peer_join_process(struct peer_thread *t) {
	int status;
	peer_check(wait(&status) > 0 && status == 0, "a process");
}

typedef void peer_step(struct peer_thread *);

static inline void peer_run(int argc, char **argv, long warmup, peer_loop *loop, peer_step *start, peer_step *join) {
	long operations = peer_argument(argc, argv, 1), count = peer_argument(argc, argv, 2);
	peer_check(count <= PEER_MAX_THREADS, "too many threads");
	struct peer_thread *threads = (struct peer_thread *)peer_shared(count * sizeof *threads);
	pthread_barrier_t *warm = peer_barrier(count);
	for (int i = 0; i < count; i++) {
		struct peer_thread t = {0, i, warmup, operations, loop, warm, 0, 0};
		threads[i] = t;
		start(&threads[i]);
	}
	for (int i = 0; i < count; i++) {
		join(&threads[i]);
	}
	int64_t began = INT64_MAX, ended = 0;
	for (int i = 0; i < count; i++) {
		began = threads[i].began < began ? threads[i].began : began;
		ended = threads[i].ended > ended ? threads[i].ended : ended;
	}
	printf("%lld\n", (long long)(ended - began));
}

/* Prints the time from the first thread's start to the last one's end. */
static inline void peer_time(int argc, char **argv, long warmup, peer_loop *loop) {
	peer_run(argc, argv, warmup, loop, peer_start_thread, peer_join_thread);
}

/* The same, with a process for each thread. */
static inline void peer_time_processes(int argc, char **argv, long warmup, peer_loop *loop) {
	peer_run(argc, argv, warmup, loop, peer_start_process, peer_join_process);
}

#endif
