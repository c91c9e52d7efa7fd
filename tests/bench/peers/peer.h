/* What every peer program shares. A peer is run as
 *
 *     peer OPERATIONS THREADS [ARGUMENT...]
 *
 * and prints the nanoseconds in which each thread did OPERATIONS operations.
 * Setting up and warming up are not timed. This header is C and C++. */
#ifndef PEER_H
#define PEER_H

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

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

/* Prints the time from the first thread's start to the last one's end. */
static inline void peer_time(int argc, char **argv, long warmup, peer_loop *loop) {
	long operations = peer_argument(argc, argv, 1), count = peer_argument(argc, argv, 2);
	peer_check(count <= PEER_MAX_THREADS, "too many threads");
	struct peer_thread threads[PEER_MAX_THREADS];
	pthread_barrier_t warm;
	peer_check(pthread_barrier_init(&warm, NULL, (unsigned)count) == 0, "pthread_barrier_init");
	for (int i = 0; i < count; i++) {
		struct peer_thread t = {0, i, warmup, operations, loop, &warm, 0, 0};
		threads[i] = t;
		peer_check(pthread_create(&threads[i].id, NULL, peer_work, &threads[i]) == 0, "pthread_create");
	}
	int64_t began = INT64_MAX, ended = 0;
	for (int i = 0; i < count; i++) {
		pthread_join(threads[i].id, NULL);
		began = threads[i].began < began ? threads[i].began : began;
		ended = threads[i].ended > ended ? threads[i].ended : ended;
	}
	printf("%lld\n", (long long)(ended - began));
}

#endif
