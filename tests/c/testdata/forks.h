#include "check.h"

/* Is fork whose child ends by itself if it hangs. */
static inline pid_t fork_child(void) {
	pid_t child = fork();
	CHECK(child >= 0);
	if (!child) {
		alarm(40);
	}
	return child;
}

static inline int status_of(pid_t child) {
	int status;
	CHECK(waitpid(child, &status, 0) == child);
	return status;
}

#define IN_CHILD(...) \
	do { \
		pid_t child = fork_child(); \
		if (!child) { \
			__VA_ARGS__; \
			_exit(0); \
		} \
		CHECK(status_of(child) == 0); \
	} while (0)

/* Passes a message through a queue of its own in the common pool. */
static inline void use_a_pool(void) {
	char queue[32];
	snprintf(queue, sizeof queue, "%d", gettid());
	mcapool_pool pool = join();
	mcapool_receiver receiver = RECEIVER(pool, queue, .transient = 1);
	send_text(pool, sender_to(pool, queue), queue);
	mcapool_message message = receive_text(receiver, queue, 1);
	OK(mcapool_ack(&message));
	OK(mcapool_finalize(pool));
}
