/* Forks while other threads use the library. */
#include "forks.h"

static int stop;

static void *open_and_close(void *unused) {
	while (!__atomic_load_n(&stop, __ATOMIC_RELAXED)) {
		use_a_pool();
	}
	return unused;
}

static void *allocate(void *pool) {
	while (!__atomic_load_n(&stop, __ATOMIC_RELAXED)) {
		mcapool_buffer b;
		OK(mcapool_alloc(*(mcapool_pool *)pool, 100, 0, 10000, &b));
		OK(mcapool_free(&b));
	}
	return NULL;
}

/* Fails if a descriptor of this process has a lock, which could only be its parent's. */
static void has_no_lock(void) {
	for (int fd = 3; fd < 64; fd++) {
		char text[1024];
		snprintf(text, sizeof text, "/proc/self/fdinfo/%d", fd);
		int info = open(text, O_RDONLY);
		ssize_t size = read(info, text, sizeof text);
		CHECK(size <= 0 || !memmem(text, size, "lock:", 5));
		close(info);
	}
}

static void children_open_pools_while_threads_open_and_close_them(void) {
	mcapool_pool pool = join();
	pthread_t threads[] = {start(open_and_close, NULL), start(open_and_close, NULL), start(allocate, &pool)};
	for (long i = setting("FORKS"); i > 0; i--) {
		IN_CHILD(has_no_lock(); FAILS(mcapool_finalize(pool), FORKED, "parent"); use_a_pool());
	}
	__atomic_store_n(&stop, 1, __ATOMIC_RELAXED);
	for (size_t i = 0; i < COUNT(threads); i++) {
		finish(threads[i]);
	}
	mcapool_stats stats = stats_of(pool);
	CHECK(stats.peers == 1 && stats.live_buffers == 0 && stats.recoveries == 0);
	OK(mcapool_finalize(pool));
}

static void fork_during_the_first_open(long delay_us) {
	pthread_t opener = start(open_and_close, NULL);
	usleep(delay_us);
	IN_CHILD(has_no_lock(); use_a_pool());
	__atomic_store_n(&stop, 1, __ATOMIC_RELAXED);
	finish(opener);
}

static void a_child_forks_while_another_thread_loads_its_library(void) {
	mcapool_pool pool = join();
	for (long i = setting("FORKS") / 4; i > 0; i--) {
		IN_CHILD(fork_during_the_first_open(i % 10 * 500));
	}
	OK(mcapool_finalize(pool));
}

MAIN(TEST(children_open_pools_while_threads_open_and_close_them), TEST(a_child_forks_while_another_thread_loads_its_library))
