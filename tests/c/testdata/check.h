#pragma once
/* What the C tests share. Each program runs the case that its first argument names, in the directory for its segments. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <mcapool.h>

#define CHECK(condition) \
	do { \
		if (!(condition)) { \
			fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition); \
			_exit(1); \
		} \
	} while (0)

static inline void expect(const char *file, int line, mcapool_result got, mcapool_result want, const char *phrase) {
	if (got != want || !strstr(mcapool_last_error(), phrase)) {
		fprintf(stderr, "%s:%d: got %s, want %s with '%s'; the last error is: %s\n", file, line, mcapool_strerror(got), mcapool_strerror(want), phrase, mcapool_last_error());
		_exit(1);
	}
}

#define OK(call) expect(__FILE__, __LINE__, call, MCAPOOL_OK, "")
#define FAILS(call, result, phrase) expect(__FILE__, __LINE__, call, MCAPOOL_ERR_##result, phrase)
#define COUNT(array) (sizeof(array) / sizeof *(array))

static inline mcapool_pool join_with(const char *name, const char *parameter) {
	mcapool_pool pool;
	OK(mcapool_open(name, (const char *[]){"dir=.", "sm.size=4MiB", "on_demand=true", parameter, NULL}, &pool));
	return pool;
}

static inline mcapool_pool join(void) { return join_with("test", NULL); }

static inline mcapool_stats stats_of(mcapool_pool pool) {
	mcapool_stats stats;
	OK(mcapool_stats_of(pool, &stats, sizeof stats));
	return stats;
}

static inline mcapool_buffer buffer_with(mcapool_pool pool, const char *text) {
	mcapool_buffer buffer;
	OK(mcapool_alloc(pool, strlen(text) + 1, 0, 0, &buffer));
	strcpy(buffer.data, text);
	return buffer;
}

static inline int has(mcapool_buffer buffer, const char *text) { return buffer.size == strlen(text) + 1 && !strcmp(buffer.data, text); }

static inline mcapool_sender sender_to(mcapool_pool pool, const char *queue) {
	mcapool_sender sender;
	OK(mcapool_open_sender(pool, queue, NULL, 0, &sender));
	return sender;
}

static inline mcapool_receiver receiver_of(mcapool_pool pool, const char *queue, mcapool_queue_options options) {
	mcapool_receiver receiver;
	OK(mcapool_open_receiver(pool, queue, &options, sizeof options, &receiver));
	return receiver;
}

#define RECEIVER(pool, queue, ...) receiver_of(pool, queue, (mcapool_queue_options){__VA_ARGS__})

static inline void send_text(mcapool_pool pool, mcapool_sender sender, const char *text) {
	mcapool_buffer buffer = buffer_with(pool, text);
	OK(mcapool_send(sender, &buffer, NULL, 0, MCAPOOL_FOREVER));
}

static inline mcapool_message receive_text(mcapool_receiver receiver, const char *text, int delivery) {
	mcapool_message message;
	OK(mcapool_receive(receiver, MCAPOOL_FOREVER, &message));
	CHECK(has(message.buffer, text) && message.delivery == delivery);
	return message;
}

static inline pthread_t start(void *(*run)(void *), void *argument) {
	pthread_t thread;
	CHECK(pthread_create(&thread, NULL, run, argument) == 0);
	return thread;
}

static inline void finish(pthread_t thread) { CHECK(pthread_join(thread, NULL) == 0); }

/* Returns a number that the Go test passes in the environment. */
static inline long setting(const char *name) {
	CHECK(getenv(name));
	return atol(getenv(name));
}

struct test {
	const char *name;
	void (*run)(void);
};
#define TEST(name) {#name, name}

/* Without an argument, a program lists its cases. */
#define MAIN(...) \
	int main(int argc, char **argv) { \
		const struct test tests[] = {__VA_ARGS__}; \
		for (size_t i = 0; i < COUNT(tests); i++) { \
			if (argc == 1) { \
				puts(tests[i].name); \
			} else if (!strcmp(argv[1], tests[i].name)) { \
				tests[i].run(); \
				return 0; \
			} \
		} \
		return argc != 1; \
	}
