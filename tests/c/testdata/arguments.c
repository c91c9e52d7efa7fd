/* Wrong arguments are errors, and change nothing. */
#include "every.h"

static void null_pointers_are_refused(void) {
	struct things t = one_of_each();
	mcapool_pool pool = {t.id[POOL]};
	mcapool_sender s = {t.id[SENDER]};
	mcapool_receiver r = {t.id[RECEIVER]};
	mcapool_cursor c = {t.id[CURSOR]};
	mcapool_buffer *b = &t.buffer;
	mcapool_registration registration;
	mcapool_handle handle;
	mcapool_load load;
	int64_t n;
	OK(mcapool_share(b, &handle));
#define REFUSED(call) FAILS(mcapool_##call, INVALID, "NULL")
	REFUSED(open(NULL, NULL, &pool));
	REFUSED(open("test", NULL, NULL));
	REFUSED(open_config(NULL, NULL, NULL));
	REFUSED(inherit(NULL));
	REFUSED(stats_of(pool, NULL, sizeof(mcapool_stats)));
	REFUSED(alloc(pool, 1, 0, 0, NULL));
	REFUSED(realloc(pool, NULL, 1));
	REFUSED(free(NULL));
	REFUSED(register(pool, NULL, 1, 0, &registration));
	REFUSED(register(pool, &n, 1, 0, NULL));
	REFUSED(share(NULL, &handle));
	REFUSED(share(b, NULL));
	REFUSED(transfer(NULL, &handle));
	REFUSED(transfer(b, NULL));
	REFUSED(import(pool, NULL, b));
	REFUSED(import(pool, handle.text, NULL));
	REFUSED(open_sender(pool, NULL, NULL, 0, &s));
	REFUSED(open_sender(pool, "q", NULL, 0, NULL));
	REFUSED(open_receiver(pool, NULL, NULL, 0, &r));
	REFUSED(open_receiver(pool, "q", NULL, 0, NULL));
	REFUSED(open_topic(pool, NULL, &s));
	REFUSED(open_topic(pool, "t", NULL));
	REFUSED(sender_alloc(s, 1, 0, NULL));
	REFUSED(send(s, NULL, NULL, 0, 0));
	REFUSED(send(s, b, NULL, 1, 0));
	REFUSED(sender_receivers(s, NULL));
	REFUSED(receive(r, 0, NULL));
	REFUSED(ack(NULL));
	REFUSED(nack(NULL));
	REFUSED(receiver_fd(r, NULL));
	REFUSED(receiver_senders(r, NULL));
	REFUSED(purge_queue(pool, NULL, &n));
	REFUSED(purge_queue(pool, "q", NULL));
	REFUSED(delete_queue(pool, NULL));
	REFUSED(store_put(pool, NULL, 1, b, NULL, 0));
	REFUSED(store_put(pool, "n", 1, NULL, NULL, 0));
	REFUSED(store_put(pool, "n", 1, b, NULL, 1));
	REFUSED(store_get(pool, NULL, 1, b, NULL));
	REFUSED(store_get(pool, "n", 1, NULL, NULL));
	REFUSED(store_delete(pool, NULL, 1));
	REFUSED(store_get_or_load(pool, NULL, 1, 0, b, NULL, &load));
	REFUSED(store_get_or_load(pool, "n", 1, 0, NULL, NULL, &load));
	REFUSED(store_get_or_load(pool, "n", 1, 0, b, NULL, NULL));
	REFUSED(store_list(pool, NULL, 1, &c));
	REFUSED(store_list(pool, "", 0, NULL));
	REFUSED(list_queues(pool, NULL));
	REFUSED(cursor_next_entry(c, NULL, sizeof(mcapool_entry)));
	REFUSED(cursor_next_queue(c, NULL, sizeof(mcapool_queue_stats)));
	mcapool_buffer none;
	OK(mcapool_store_get_or_load(pool, "n", 1, 0, &none, NULL, &load));
	REFUSED(load_finish(load, NULL, NULL, 0));
	OK(mcapool_store_get_or_load(pool, "n", 1, 0, &none, NULL, &load));
	REFUSED(load_finish(load, b, NULL, 1));
	end_each(t);
}

static void garbage_and_ids_of_another_kind_are_refused(void) {
	struct things t = one_of_each();
	const uint64_t garbage[] = {0, 1, UINT64_MAX, 0xbebebebebebebebe, 0x00007ffd12345678};
	for (int kind = 0; kind < KINDS; kind++) {
		for (size_t i = 0; i < COUNT(garbage); i++) {
			all_refuse(kind, garbage[i], t, MCAPOOL_ERR_INVALID, "is that of no");
		}
		for (int other = 0; other < KINDS; other++) {
			if (other != kind) {
				all_refuse(kind, t.id[other], t, MCAPOOL_ERR_INVALID, "is that of no");
			}
		}
	}
	end_each(t);
}

static void all_have_ended(struct things ended) {
	struct things t = one_of_each(); /* in the same slots */
	for (int kind = 0; kind < KINDS; kind++) {
		int closed = kind == POOL || kind == SENDER || kind == RECEIVER || kind == CURSOR;
		all_refuse(kind, ended.id[kind], t, closed ? MCAPOOL_ERR_CLOSED : MCAPOOL_ERR_STALE, "has ended");
	}
	end_each(t);
}

static void what_was_closed_or_freed_is_refused(void) {
	struct things t = one_of_each();
	end_each(t);
	all_have_ended(t);
}

static void what_was_in_a_finalized_pool_is_refused(void) {
	struct things t = one_of_each();
	OK(mcapool_delete_queue(AS(pool, t.id[POOL]), "q"));
	FAILS(mcapool_finalize(AS(pool, t.id[POOL])), LEAK, "");
	all_have_ended(t);
}

static int all_are(unsigned char byte, const void *memory, size_t from, size_t to) {
	while (from < to && ((const unsigned char *)memory)[from] == byte) {
		from++;
	}
	return from == to;
}

/* AddressSanitizer does not see what Go writes, so these look at the bytes. */
static void structures_may_be_shorter_or_longer(void) {
	mcapool_pool pool = join();
	mcapool_buffer b = buffer_with(pool, "x");
	OK(mcapool_store_put(pool, "n", 1, &b, NULL, 0));
	mcapool_sender s = sender_to(pool, "q");
	const size_t ours[] = {sizeof(mcapool_stats), sizeof(mcapool_entry), sizeof(mcapool_queue_stats)};
	for (size_t i = 0; i < COUNT(ours); i++) {
		const size_t sizes[] = {8, ours[i] - 8, ours[i], ours[i] + 16, 0, 12, SIZE_MAX - 7};
		for (size_t j = 0; j < COUNT(sizes); j++) {
			int64_t memory[128];
			void *out = memset(memory, 0xff, sizeof memory);
			size_t size = sizes[j];
			mcapool_cursor c;
			OK(i == 1 ? mcapool_store_list(pool, "n", 1, &c) : mcapool_list_queues(pool, &c));
			mcapool_result result = i == 0 ? mcapool_stats_of(pool, out, size) : i == 1 ? mcapool_cursor_next_entry(c, out, size) : mcapool_cursor_next_queue(c, out, size);
			if (j >= 4) {
				FAILS(result, INVALID, "sizeof");
				CHECK(all_are(0xff, out, 0, sizeof memory));
				continue;
			}
			OK(result);
			CHECK(i == 0 ? memory[0] == 1 : !strcmp(out, i == 1 ? "n" : "q"));
			CHECK(all_are(0xff, out, size, sizeof memory) && (size < ours[i] || all_are(0, out, ours[i], size)));
		}
	}
	struct {
		mcapool_queue_options known;
		int64_t later;
	} options = {{.attach_only = 1}, 0};
	FAILS(mcapool_open_sender(pool, "new", &options.known, sizeof options, &s), NOT_EXIST, "new");
	options.later = 1;
	FAILS(mcapool_open_sender(pool, "q", &options.known, sizeof options, &s), UNSUPPORTED, "upgrade");
	FAILS(mcapool_open_sender(pool, "q", &options.known, 0, &s), INVALID, "sizeof");
	OK(mcapool_open_sender(pool, "new", &options.known, offsetof(mcapool_queue_options, attach_only), &s));
	OK(mcapool_store_delete(pool, "n", 1));
	OK(mcapool_free(&b));
	OK(mcapool_finalize(pool));
}

/* An uninitialised structure on the stack often holds addresses in Go's heap, which earlier calls left there. */
static void old_contents_of_a_result_are_never_followed(void) {
	mcapool_pool pool = join();
	FILE *maps = fopen("/proc/self/maps", "r");
	uintptr_t heaps[256], from, to;
	size_t count = 0;
	for (char line[512]; fgets(line, sizeof line, maps);) {
		if (sscanf(line, "%lx-%lx", &from, &to) == 2 && strstr(line, "rw-p") && (from | to) % (4 << 20) == 0 && count < COUNT(heaps)) {
			heaps[count++] = from;
		}
	}
	CHECK(count && !fclose(maps));
	for (int i = 0; i < 100000; i++) {
		mcapool_buffer b = {(void *)(heaps[i % count] + rand() % (4 << 20)), 0, 0};
		OK(mcapool_alloc(pool, 1, 0, 1000, &b)); /* a time-out makes garbage */
		OK(mcapool_free(&b));
	}
	OK(mcapool_finalize(pool));
}

MAIN(TEST(null_pointers_are_refused), TEST(garbage_and_ids_of_another_kind_are_refused), TEST(what_was_closed_or_freed_is_refused),
	TEST(what_was_in_a_finalized_pool_is_refused), TEST(structures_may_be_shorter_or_longer), TEST(old_contents_of_a_result_are_never_followed))
