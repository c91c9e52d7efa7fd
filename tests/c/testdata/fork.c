/* A forked child leaves its parent's things alone, and opens its own. */
#include "every.h"
#include "forks.h"

#include <sys/prctl.h>
#include <sys/resource.h>

static void all_are_inherited(struct things t, struct things good) {
	for (int kind = 0; kind < KINDS; kind++) {
		all_refuse(kind, t.id[kind], good, MCAPOOL_ERR_FORKED, "open the pool again");
	}
}

static void descend(struct things first, struct things parents, int generations) {
	all_are_inherited(parents, parents);
	int pipes[2];
	CHECK(!pipe(pipes) && write(pipes[1], parents.buffer.data, 1) == -1 && errno == EFAULT);
	mcapool_pool pool = join();
	struct things own = {{[POOL] = pool.id, [SENDER] = sender_to(pool, "q").id}, buffer_with(pool, "own")};
	all_are_inherited(first, own);
	all_refuse(BUFFER, UINT64_MAX, own, MCAPOOL_ERR_INVALID, "is that of no");
	FAILS(mcapool_finalize(AS(pool, parents.id[POOL])), FORKED, "parent");
	if (generations > 1) {
		IN_CHILD(descend(first, own, generations - 1));
	}
	use_a_pool();
	CHECK(has(own.buffer, "own"));
	OK(mcapool_free(&own.buffer));
	OK(mcapool_finalize(pool));
}

static void each_generation_is_refused_what_it_inherits_and_opens_its_own(void) {
	struct things t = one_of_each();
	IN_CHILD(descend(t, t, 3));
	CHECK(stats_of(AS(pool, t.id[POOL])).peers == 1);
	end_each(t);
}

static void a_child_opens_a_pool_though_its_parent_has_called_nothing(void) { IN_CHILD(IN_CHILD(use_a_pool()); use_a_pool()); }

static void *fork_and_return(void *unused) {
	use_a_pool();
	pid_t child = fork_child();
	CHECK(!child || status_of(child) == 0);
	return unused;
}

static void a_child_may_end_by_leaving_its_thread(void) {
	IN_CHILD(finish(start(fork_and_return, NULL)));
}

static void a_killed_parent_is_recovered_while_its_child_lives(void) {
	mcapool_pool pool = join();
	mcapool_receiver receiver = RECEIVER(pool, "q", 0);
	send_text(pool, sender_to(pool, "q"), "job");
	int ready[2], leave[2];
	CHECK(!pipe(ready) && !pipe(leave) && !prctl(PR_SET_CHILD_SUBREAPER, 1));
	pid_t parent = fork_child(), child;
	if (!parent) {
		mcapool_pool own = join();
		receive_text(RECEIVER(own, "q", 0), "job", 1);
		if (!fork_child()) {
			child = getpid();
			CHECK(!close(leave[1]) && write(ready[1], &child, sizeof child) > 0 && read(leave[0], &child, 1) == 0);
			_exit(0);
		}
		pause();
	}
	CHECK(!close(ready[1]) && read(ready[0], &child, sizeof child) > 0 && !kill(parent, SIGKILL) && status_of(parent) == SIGKILL);
	mcapool_message m = receive_text(receiver, "job", 2);
	OK(mcapool_ack(&m));
	OK(mcapool_finalize(pool));
	CHECK(waitpid(child, NULL, WNOHANG) == 0 && !close(leave[1]) && status_of(child) == 0);
}

static void a_child_that_cannot_load_the_library_is_told_to_spawn(void) {
	mcapool_pool pool;
	IN_CHILD(CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0})); FAILS(mcapool_open("test", (const char *[]){"dir=.", NULL}, &pool), FORKED, "spawn"));
}

MAIN(TEST(each_generation_is_refused_what_it_inherits_and_opens_its_own), TEST(a_child_opens_a_pool_though_its_parent_has_called_nothing),
	TEST(a_child_may_end_by_leaving_its_thread), TEST(a_killed_parent_is_recovered_while_its_child_lives), TEST(a_child_that_cannot_load_the_library_is_told_to_spawn))
