/* Calls from many threads, also while another ends what they use. */
#include "check.h"

enum { THREADS = 8, EACH = 500 };
static mcapool_pool pool;
static mcapool_sender sender;
static mcapool_receiver receiver;
static int seen[THREADS * EACH];

static void *send_numbers(void *first) {
	for (int n = (intptr_t)first * EACH, end = n + EACH; n < end; n++) {
		mcapool_buffer b;
		OK(mcapool_sender_alloc(sender, sizeof n, MCAPOOL_FOREVER, &b));
		*(int *)b.data = n;
		OK(mcapool_send(sender, &b, &n, sizeof n, MCAPOOL_FOREVER));
	}
	return NULL;
}

static void *receive_numbers(void *number) {
	char own[32];
	snprintf(own, sizeof own, "missing %d.", (int)(intptr_t)number);
	FAILS(mcapool_delete_queue(pool, own), NOT_EXIST, own);
	for (int i = 0; i < EACH; i++) {
		mcapool_message m;
		OK(mcapool_receive(receiver, MCAPOOL_FOREVER, &m));
		CHECK(!memcmp(m.buffer.data, m.header.bytes, sizeof(int)) && seen[*(int *)m.buffer.data]++ == 0);
		OK(mcapool_ack(&m));
	}
	CHECK(strstr(mcapool_last_error(), own));
	return NULL;
}

static void each_message_arrives_once_and_each_thread_has_its_own_error(void) {
	pool = join();
	receiver = RECEIVER(pool, "q", .depth = 16);
	sender = sender_to(pool, "q");
	pthread_t threads[2 * THREADS];
	for (intptr_t i = 0; i < 2 * THREADS; i++) {
		threads[i] = start(i % 2 ? send_numbers : receive_numbers, (void *)(i / 2));
	}
	for (int i = 0; i < 2 * THREADS; i++) {
		finish(threads[i]);
	}
	OK(mcapool_finalize(pool));
}

enum { RECEIVE, SEND, SENDER_ALLOC, ALLOC, LOAD, WAITS };

static void *wait_until_closed(void *which) {
	mcapool_buffer b = {0};
	mcapool_message m;
	mcapool_load load;
	mcapool_result result;
	switch ((intptr_t)which % WAITS) {
	case RECEIVE: result = mcapool_receive(receiver, MCAPOOL_FOREVER, &m); break;
	case SEND: result = mcapool_send(sender, &b, NULL, 0, MCAPOOL_FOREVER); break;
	case SENDER_ALLOC: result = mcapool_sender_alloc(sender, 1, MCAPOOL_FOREVER, &b); break;
	case ALLOC: result = mcapool_alloc(pool, 2 << 20, 0, MCAPOOL_FOREVER, &b); break;
	default: result = mcapool_store_get_or_load(pool, "n", 1, MCAPOOL_FOREVER, &b, NULL, &load);
	}
	FAILS(result, CLOSED, "");
	return NULL;
}

static void closing_or_finalizing_ends_every_wait(void) {
	mcapool_pool other = join();
	mcapool_buffer most;
	mcapool_load load;
	OK(mcapool_store_get_or_load(other, "n", 1, 0, &most, NULL, &load));
	OK(mcapool_alloc(other, 5 << 19, 0, 0, &most));
	for (int round = 0; round < 40; round++) {
		pool = join();
		receiver = RECEIVER(pool, "empty", 0);
		RECEIVER(pool, "full", .depth = 1);
		sender = sender_to(pool, "full");
		send_text(pool, sender, "fills it");
		pthread_t threads[2 * WAITS];
		int fd, closes = round % 2;
		OK(mcapool_receiver_fd(receiver, &fd));
		FAILS(mcapool_receive(receiver, 0, &(mcapool_message){0}), EMPTY, "");
		for (intptr_t i = 0; i < 2 * WAITS; i++) {
			threads[i] = start(wait_until_closed, (void *)i);
		}
		usleep(round * round * 4); /* from before the waits to well into them */
		if (closes) {
			OK(mcapool_receiver_close(receiver));
			OK(mcapool_sender_close(sender));
		}
		for (int i = 0; i < 2 * WAITS; i++) {
			if (closes && i % WAITS < ALLOC) {
				finish(threads[i]);
			}
		}
		OK(mcapool_finalize(pool));
		for (int i = 0; i < 2 * WAITS; i++) {
			if (!closes || i % WAITS >= ALLOC) {
				finish(threads[i]);
			}
		}
		CHECK(fcntl(fd, F_GETFD) == -1);
		OK(mcapool_delete_queue(other, "full"));
	}
	OK(mcapool_free(&most));
	OK(mcapool_finalize(other));
}

static mcapool_buffer contested[EACH];
static int freed;

static void *free_all(void *unused) {
	for (int i = 0; i < EACH; i++) {
		mcapool_buffer copy = contested[i];
		mcapool_result result = mcapool_free(&copy);
		CHECK(result == MCAPOOL_OK || result == MCAPOOL_ERR_STALE);
		__atomic_add_fetch(&freed, result == MCAPOOL_OK, __ATOMIC_RELAXED);
	}
	return unused;
}

static void one_of_many_frees_succeeds(void) {
	pool = join();
	for (int i = 0; i < EACH; i++) {
		contested[i] = buffer_with(pool, "x");
	}
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++) {
		threads[i] = start(free_all, NULL);
	}
	for (int i = 0; i < THREADS; i++) {
		finish(threads[i]);
	}
	CHECK(freed == EACH);
	OK(mcapool_finalize(pool));
}

MAIN(TEST(each_message_arrives_once_and_each_thread_has_its_own_error), TEST(closing_or_finalizing_ends_every_wait), TEST(one_of_many_frees_succeeds))
