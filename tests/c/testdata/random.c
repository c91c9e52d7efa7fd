/* Calls at random, with ids that are good, ended, of another kind or garbage. None may crash or hang, each failure
 * has a message, and in the end the pool has nothing left. */
#include "every.h"

enum { KEPT = 8 };
static uint64_t ids[KINDS][KEPT];
static __thread unsigned seed;
static long successes;
static mcapool_pool observer; /* no random call has it */

static unsigned below(unsigned n) { return rand_r(&seed) % n; }

static uint64_t id_of(enum kind kind) {
	uint64_t id = __atomic_load_n(&ids[below(20) ? kind : below(KINDS)][below(kind == POOL ? 2 : KEPT)], __ATOMIC_RELAXED);
	id ^= below(30) ? 0 : (uint64_t)1 << below(64);
	return id == observer.id ? 0 : id;
}

static size_t any_size(void) {
	const size_t odd[] = {0, 1, 3, 4096, 1 << 20, 4 << 20, INT32_MAX, INT64_MAX, SIZE_MAX};
	return below(4) ? below(5000) : odd[below(COUNT(odd))];
}

#define MAYBE(pointer) (below(30) ? (pointer) : NULL)
#define ANY(type, kind) AS(type, id_of(kind))
#define SIZEOF(value) (below(10) ? sizeof(value) : below(sizeof(value)))

static mcapool_result call_one(void) {
	static const char *const names[] = {"a", "b", "c", "", "a/\xff"};
	static char memory[MCAPOOL_MAX_HEADER];
	static __thread mcapool_handle handle;
	const char *name = MAYBE(names[below(COUNT(names))]), *header = MAYBE(memory);
	size_t name_size = below(20) ? below(8) > 0 : SIZE_MAX, header_size = below(10) ? below(sizeof memory + 2) : any_size();
	int64_t timeout = below(50) == 0, n;
	mcapool_queue_options o = {0};
	if (!below(3)) {
		o = (mcapool_queue_options){below(2) ? "a" : NULL, below(9) ? (int64_t)below(4) : (int64_t)any_size(), below(4) - 1L, below(2), below(2), !below(5)};
	}
	mcapool_pool pool = ANY(pool, POOL), new_pool = {0};
	mcapool_buffer b = below(10) ? ANY(buffer, BUFFER) : AS(buffer, 0);
	mcapool_message m = {0}, old = ANY(message, MESSAGE);
	mcapool_registration registration = {0};
	mcapool_sender s = {0};
	mcapool_receiver r = {0};
	mcapool_load load = {0};
	mcapool_cursor c = {0};
	mcapool_stats stats;
	mcapool_entry entry;
	mcapool_queue_stats queue;
	mcapool_result result;
	int fd;
#define CASE(number, call) case number: result = mcapool_##call; break
#define OFTEN(number, call) case number ... number + 4: result = mcapool_##call; break
	switch (below(58)) {
		CASE(0, open("test", (const char *[]){"dir=.", "size=4MiB", "on_demand=true", below(2) ? "debug=true" : name, NULL}, below(4) ? NULL : &new_pool));
		CASE(1, finalize(below(20) ? AS(pool, 0) : pool));
		CASE(2, stats_of(pool, MAYBE(&stats), SIZEOF(stats)));
		CASE(3, realloc(pool, MAYBE(&b), any_size()));
		CASE(4, free(MAYBE(&b)));
		CASE(5, register(pool, MAYBE(memory), below(sizeof memory), below(20), MAYBE(&registration)));
		CASE(6, deregister(ANY(registration, REGISTRATION)));
		CASE(7, share(MAYBE(&b), MAYBE(&handle)));
		CASE(8, transfer(MAYBE(&b), MAYBE(&handle)));
		CASE(9, import(pool, below(5) ? handle.text : name, MAYBE(&b)));
		CASE(10, open_sender(pool, name, MAYBE(&o), SIZEOF(o), MAYBE(&s)));
		CASE(11, open_receiver(pool, name, MAYBE(&o), SIZEOF(o), MAYBE(&r)));
		CASE(12, open_topic(pool, below(4) ? NULL : name, MAYBE(&s)));
		CASE(13, sender_alloc(ANY(sender, SENDER), any_size(), timeout, MAYBE(&b)));
		CASE(14, sender_receivers(ANY(sender, SENDER), MAYBE(&n)));
		CASE(15, sender_close(below(5) ? s : ANY(sender, SENDER)));
		CASE(16, ack(MAYBE(&old)));
		CASE(17, nack(MAYBE(&old)));
		CASE(18, receiver_fd(ANY(receiver, RECEIVER), MAYBE(&fd)));
		CASE(19, receiver_senders(ANY(receiver, RECEIVER), MAYBE(&n)));
		CASE(20, receiver_close(below(5) ? r : ANY(receiver, RECEIVER)));
		CASE(21, purge_queue(pool, name, MAYBE(&n)));
		CASE(22, delete_queue(pool, below(10) ? NULL : name));
		CASE(23, store_put(pool, name, name_size, MAYBE(&b), header, header_size));
		CASE(24, store_get(pool, name, name_size, MAYBE(&b), MAYBE(&m.header)));
		CASE(25, store_delete(pool, name, name_size));
		CASE(26, store_get_or_load(pool, name, name_size, timeout, MAYBE(&b), MAYBE(&m.header), MAYBE(&load)));
		CASE(27, load_finish(ANY(load, LOAD), MAYBE(&b), header, header_size));
		CASE(28, load_abandon(ANY(load, LOAD)));
		CASE(29, store_list(pool, name, name_size, MAYBE(&c)));
		CASE(30, list_queues(pool, MAYBE(&c)));
		CASE(31, cursor_next_entry(ANY(cursor, CURSOR), MAYBE(&entry), SIZEOF(entry)));
		CASE(32, cursor_next_queue(ANY(cursor, CURSOR), MAYBE(&queue), SIZEOF(queue)));
		CASE(33, cursor_close(ANY(cursor, CURSOR)));
		OFTEN(34, alloc(pool, any_size(), below(5) ? 0 : any_size(), timeout, MAYBE(&b)));
		OFTEN(39, receive(ANY(receiver, RECEIVER), timeout, MAYBE(&m)));
	default:
		result = mcapool_send(ANY(sender, SENDER), MAYBE(&b), header, header_size, timeout);
	}
	const uint64_t made[KINDS] = {new_pool.id, b.data ? b.id : m.buffer.id, registration.id, s.id, r.id, m.id, load.id, c.id};
	for (int kind = 0; kind < KINDS; kind++) {
		if (made[kind]) {
			CHECK(result == MCAPOOL_OK);
			uint64_t displaced = __atomic_exchange_n(&ids[kind][below(kind == POOL ? 2 : KEPT)], made[kind], __ATOMIC_RELAXED);
			if (kind == POOL) {
				mcapool_finalize(AS(pool, displaced));
			}
		}
	}
	return result;
}

static void *call_many(void *number) {
	seed = setting("SEED") * 16 + (uintptr_t)number;
	for (long calls = setting("CALLS"); calls > 0; calls--) {
		mcapool_result result = call_one();
		if (result == MCAPOOL_OK) {
			__atomic_add_fetch(&successes, 1, __ATOMIC_RELAXED);
		} else if (result == MCAPOOL_ERR_OTHER || result == MCAPOOL_ERR_CORRUPT || result == MCAPOOL_ERR_FORKED || !*mcapool_last_error()) {
			OK(result);
		}
	}
	return NULL;
}

static void in_threads(uintptr_t count) {
	mcapool_pool pool = observer = join_with("test", "transit_ttl=1ms");
	pthread_t threads[4];
	for (uintptr_t i = 0; i < count; i++) {
		threads[i] = start(call_many, (void *)i);
	}
	for (uintptr_t i = 0; i < count; i++) {
		finish(threads[i]);
	}
	CHECK(successes > setting("CALLS") / 20);
	mcapool_finalize(AS(pool, ids[POOL][0]));
	mcapool_finalize(AS(pool, ids[POOL][1]));
	mcapool_cursor c;
	mcapool_entry entry;
	mcapool_queue_stats queue;
	OK(mcapool_store_list(pool, NULL, 0, &c));
	while (mcapool_cursor_next_entry(c, &entry, sizeof entry) == MCAPOOL_OK) {
		OK(mcapool_store_delete(pool, entry.name, entry.name_size));
	}
	OK(mcapool_list_queues(pool, &c));
	while (mcapool_cursor_next_queue(c, &queue, sizeof queue) == MCAPOOL_OK) {
		OK(mcapool_delete_queue(pool, queue.name));
	}
	/* Transfers that nobody imported expire when their room is needed. */
	mcapool_buffer all;
	OK(mcapool_alloc(pool, stats_of(pool).capacity_bytes, 0, 30000, &all));
	OK(mcapool_free(&all));
	mcapool_stats stats = stats_of(pool);
	CHECK(stats.peers == 1 && stats.live_buffers == stats.transit_buffers); /* some transfers are never imported */
	OK(mcapool_finalize(pool));
}

static void from_one_thread(void) { in_threads(1); }
static void from_four_threads(void) { in_threads(4); }

MAIN(TEST(from_one_thread), TEST(from_four_threads))
