/* What each function does when it is called rightly, and each result. */
#include "check.h"

static void buffers_are_allocated_resized_and_freed(void) {
	mcapool_pool pool = join();
	mcapool_buffer b = buffer_with(pool, "kept"), old = b, aligned, empty;
	OK(mcapool_alloc(pool, 10, 4096, MCAPOOL_FOREVER, &aligned));
	CHECK((uintptr_t)aligned.data % 4096 == 0 && (uintptr_t)b.data % 64 == 0 && aligned.size == 10);
	OK(mcapool_realloc(pool, &b, 100000));
	CHECK(b.size == 100000 && !strcmp(b.data, "kept"));
	FAILS(mcapool_free(&old), STALE, "reallocated");
	FAILS(mcapool_realloc(pool, &b, SIZE_MAX), TOO_LARGE, "");
	mcapool_stats s = stats_of(pool);
	CHECK(s.live_buffers == 2 && s.live_bytes >= 100010 && s.capacity_bytes == 4 << 20 && s.peers == 1);
	old = b;
	OK(mcapool_free(&b));
	CHECK(!b.data && !b.size);
	FAILS(mcapool_free(&b), STALE, "freed");
	b = buffer_with(pool, "in its slot");
	FAILS(mcapool_free(&old), STALE, "freed");
	OK(mcapool_realloc(pool, &b, 0));
	OK(mcapool_alloc(pool, 0, 0, 0, &empty));
	CHECK(!b.data && !empty.data && !empty.id);
	OK(mcapool_free(&empty));
	OK(mcapool_realloc(pool, &empty, 1));
	OK(mcapool_free(&empty));
	OK(mcapool_free(&aligned));
	OK(mcapool_finalize(pool));
}

static void *free_soon(void *buffer) {
	usleep(20000);
	OK(mcapool_free(buffer));
	return NULL;
}

static void a_full_pool_refuses_or_waits(void) {
	mcapool_pool pool = join();
	mcapool_sender sender = sender_to(pool, "q");
	mcapool_buffer most, b = {0};
	OK(mcapool_alloc(pool, 3 << 20, 0, 0, &most));
	FAILS(mcapool_alloc(pool, 2 << 20, 0, 0, &b), NO_MEMORY, "2 MiB");
	FAILS(mcapool_alloc(pool, 2 << 20, 0, 5, &b), TIMED_OUT, "2 MiB");
	FAILS(mcapool_sender_alloc(sender, 2 << 20, 0, &b), NO_MEMORY, "2 MiB");
	FAILS(mcapool_sender_alloc(sender, 2 << 20, 5, &b), TIMED_OUT, "2 MiB");
	FAILS(mcapool_alloc(pool, 5 << 20, 0, MCAPOOL_FOREVER, &b), TOO_LARGE, "5 MiB");
	FAILS(mcapool_alloc(pool, 1, 3, 0, &b), INVALID, "power of two");
	CHECK(!b.id);
	pthread_t freer = start(free_soon, &most);
	OK(mcapool_alloc(pool, 2 << 20, 0, INT64_MAX, &b));
	finish(freer);
	OK(mcapool_free(&b));
	OK(mcapool_finalize(pool));
}

static void a_leak_is_reported_and_stays_readable(void) {
	mcapool_pool pool = join();
	mcapool_buffer b = buffer_with(pool, "leaked");
	FAILS(mcapool_finalize(pool), LEAK, "1 buffer");
	CHECK(has(b, "leaked"));
	FAILS(mcapool_free(&b), STALE, "finalized");
}

static void debug_mode_reports_an_overrun(void) {
	mcapool_pool pool = join_with("test", "debug=true");
	mcapool_buffer b = buffer_with(pool, "short");
	((char *)b.data)[b.size] ^= 1;
	FAILS(mcapool_free(&b), CORRUPT, "");
	FAILS(mcapool_free(&b), STALE, "freed");
	OK(mcapool_finalize(pool));
}

static void memory_is_registered(void) {
	static char memory[8192];
	mcapool_pool pool = join();
	mcapool_registration r;
	OK(mcapool_register(pool, memory, sizeof memory, MCAPOOL_LOCAL_WRITE, &r));
	CHECK(stats_of(pool).pinned_bytes >= (int64_t)sizeof memory);
	OK(mcapool_deregister(r));
	CHECK(stats_of(pool).pinned_bytes == 0);
	FAILS(mcapool_deregister(r), STALE, "deregistered");
	FAILS(mcapool_register(pool, memory, SIZE_MAX, 0, &r), INVALID, "data");
	OK(mcapool_finalize(pool));
}

static void handles_pass_between_peers(void) {
	mcapool_pool one = join(), two = join();
	mcapool_buffer b = buffer_with(one, "shared"), got, empty = {0};
	mcapool_handle handle;
	OK(mcapool_share(&b, &handle));
	OK(mcapool_import(two, handle.text, &got));
	CHECK(has(got, "shared") && got.data != b.data);
	FAILS(mcapool_transfer(&b, &handle), INVALID, "");
	FAILS(mcapool_realloc(two, &b, 100), INVALID, "pool");
	OK(mcapool_free(&got));
	OK(mcapool_transfer(&b, &handle));
	CHECK(!b.data && stats_of(one).transit_buffers == 1);
	OK(mcapool_import(two, handle.text, &got));
	CHECK(has(got, "shared"));
	FAILS(mcapool_import(two, handle.text, &b), STALE, "");
	FAILS(mcapool_import(two, "nonsense", &b), INVALID, "handle");
	FAILS(mcapool_share(&empty, &handle), INVALID, "empty");
	OK(mcapool_free(&got));
	OK(mcapool_finalize(one));
	OK(mcapool_finalize(two));
}

static void messages_are_acknowledged_or_given_back(void) {
	mcapool_pool one = join(), two = join();
	mcapool_receiver r = RECEIVER(two, "q", .depth = 1);
	mcapool_sender s = sender_to(one, "q");
	mcapool_buffer b, empty = {0};
	mcapool_message m;
	int64_t n;
	OK(mcapool_sender_receivers(s, &n));
	CHECK(n == 1);
	OK(mcapool_receiver_senders(r, &n));
	CHECK(n == 1);
	FAILS(mcapool_receive(r, 0, &m), EMPTY, "");
	FAILS(mcapool_receive(r, 5, &m), TIMED_OUT, "\"q\"");
	OK(mcapool_sender_alloc(s, 4, 0, &b));
	strcpy(b.data, "job");
	char header[MCAPOOL_MAX_HEADER + 1] = "a\0b";
	FAILS(mcapool_send(s, &b, header, sizeof header, 0), INVALID, "257");
	OK(mcapool_send(s, &b, header, MCAPOOL_MAX_HEADER, 0));
	CHECK(!b.data);
	FAILS(mcapool_send(s, &b, NULL, 0, 0), STALE, "sent");
	FAILS(mcapool_sender_alloc(s, 1, 0, &b), FULL, "depth");
	b = buffer_with(one, "more");
	FAILS(mcapool_send(s, &b, NULL, 0, 0), FULL, "depth");
	FAILS(mcapool_send(s, &b, NULL, 0, 5), TIMED_OUT, "depth");
	OK(mcapool_free(&b));

	m = receive_text(r, "job", 1);
	CHECK(m.header.size == MCAPOOL_MAX_HEADER && !memcmp(m.header.bytes, header, MCAPOOL_MAX_HEADER));
	OK(mcapool_nack(&m));
	FAILS(mcapool_ack(&m), STALE, "given back");
	OK(mcapool_free(&m.buffer));
	m = receive_text(r, "job", 2);
	OK(mcapool_receiver_close(r));
	FAILS(mcapool_ack(&m), STALE, "closed");
	CHECK(has(m.buffer, "job"));
	OK(mcapool_free(&m.buffer));
	r = RECEIVER(two, "q", .attach_only = 1);
	m = receive_text(r, "job", 3);
	b = m.buffer;
	OK(mcapool_ack(&m));
	CHECK(!m.buffer.data);
	FAILS(mcapool_free(&b), STALE, "acknowledged");
	FAILS(mcapool_ack(&m), STALE, "acknowledged");

	OK(mcapool_send(s, &empty, "h", 1, 0));
	OK(mcapool_receive(r, 0, &m));
	CHECK(!m.buffer.data && m.header.size == 1);
	OK(mcapool_ack(&m));
	OK(mcapool_sender_close(s));
	OK(mcapool_finalize(one));
	OK(mcapool_finalize(two));
}

static void ack_spares_a_buffer_that_was_forwarded_or_resized(void) {
	mcapool_pool pool = join();
	mcapool_receiver first = RECEIVER(pool, "first", .max_deliveries = 1), second = RECEIVER(pool, "second", 0);
	mcapool_sender in = sender_to(pool, "first"), on = sender_to(pool, "second");
	send_text(pool, in, "job");
	mcapool_message m = receive_text(first, "job", 1);
	OK(mcapool_send(on, &m.buffer, NULL, 0, 0));
	OK(mcapool_ack(&m));
	m = receive_text(second, "job", 1);
	OK(mcapool_ack(&m));
	const size_t sizes[] = {4, 5, 100000};
	for (size_t i = 0; i < COUNT(sizes); i++) {
		send_text(pool, in, "job");
		m = receive_text(first, "job", 1);
		OK(mcapool_realloc(pool, &m.buffer, sizes[i]));
		OK(mcapool_ack(&m));
		CHECK(!strcmp(m.buffer.data, "job"));
		OK(mcapool_free(&m.buffer));
	}
	OK(mcapool_finalize(pool));
}

static void topics_reach_queues_which_are_listed_purged_and_deleted(void) {
	mcapool_pool pool = join();
	mcapool_receiver all = RECEIVER(pool, "all", .topic = "t", .max_deliveries = 3);
	RECEIVER(pool, "last", .topic = "t", .depth = 1, .drop_oldest = 1, .transient = 1);
	mcapool_sender topic;
	OK(mcapool_open_topic(pool, "t", &topic));
	send_text(pool, topic, "1");
	send_text(pool, topic, "2");
	send_text(pool, topic, "3");
	mcapool_message m = receive_text(all, "1", 1);
	mcapool_cursor cursor;
	mcapool_queue_stats q;
	mcapool_entry entry;
	OK(mcapool_list_queues(pool, &cursor));
	FAILS(mcapool_cursor_next_entry(cursor, &entry, sizeof entry), INVALID, "mcapool_cursor_next_queue");
	OK(mcapool_cursor_next_queue(cursor, &q, sizeof q));
	CHECK(!strcmp(q.name, "all") && !strcmp(q.topic, "t") && q.depth == 256 && q.max_deliveries == 3 && !q.drop_oldest && !q.transient);
	CHECK(q.waiting == 2 && q.waiting_bytes > 0 && q.unacknowledged == 1 && q.senders == 1 && q.receivers == 1 && q.drops == 0);
	OK(mcapool_cursor_next_queue(cursor, &q, sizeof q));
	CHECK(!strcmp(q.name, "last") && q.drop_oldest && q.transient && q.waiting == 1 && q.drops == 2);
	FAILS(mcapool_cursor_next_queue(cursor, &q, sizeof q), EMPTY, "no more");
	OK(mcapool_cursor_close(cursor));
	int64_t dropped;
	OK(mcapool_purge_queue(pool, "all", &dropped));
	CHECK(dropped == 2);
	OK(mcapool_delete_queue(pool, "all"));
	FAILS(mcapool_delete_queue(pool, "all"), NOT_EXIST, "\"all\"");
	FAILS(mcapool_ack(&m), NOT_EXIST, "\"all\"");
	CHECK(has(m.buffer, "1"));
	OK(mcapool_free(&m.buffer));
	OK(mcapool_finalize(pool));
}

static int readable(int fd, int timeout_ms) { return poll(&(struct pollfd){fd, POLLIN, 0}, 1, timeout_ms) == 1; }

static void the_descriptor_is_readable_when_a_message_waits(void) {
	mcapool_pool one = join(), two = join();
	mcapool_receiver r = RECEIVER(two, "q", 0);
	mcapool_sender s = sender_to(one, "q");
	mcapool_message m;
	int fd, again;
	OK(mcapool_receiver_fd(r, &fd));
	OK(mcapool_receiver_fd(r, &again));
	CHECK(fd == again && readable(fd, 0) && fcntl(fd, F_GETFD) == FD_CLOEXEC);
	for (int i = 0; i < 200; i++) {
		FAILS(mcapool_receive(r, 0, &m), EMPTY, "");
		CHECK(!readable(fd, i % 50 ? 0 : 10));
		send_text(one, s, "job");
		CHECK(readable(fd, -1));
		OK(mcapool_receive(r, 0, &m));
		CHECK(readable(fd, 0));
		OK(mcapool_ack(&m));
	}
	FAILS(mcapool_receive(r, 0, &m), EMPTY, "");
	int copy = dup(fd);
	OK(mcapool_receiver_close(r));
	CHECK(readable(copy, -1) && fcntl(fd, F_GETFD) == -1);
	OK(mcapool_finalize(one));
	OK(mcapool_finalize(two));
}

static void names_are_stored_listed_and_deleted(void) {
	mcapool_pool pool = join();
	mcapool_buffer b = buffer_with(pool, "value"), got, empty = {0};
	mcapool_header header;
	char name[MCAPOOL_MAX_NAME + 1];
	memset(name, 'a', sizeof name);
	FAILS(mcapool_store_put(pool, name, sizeof name, &b, NULL, 0), INVALID, "256");
	OK(mcapool_store_put(pool, name, MCAPOOL_MAX_NAME, &empty, NULL, 0));
	OK(mcapool_store_put(pool, "a\0b", 3, &b, "hd", 2));
	OK(mcapool_free(&b));
	OK(mcapool_store_get(pool, "a\0b", 3, &got, &header));
	CHECK(has(got, "value") && header.size == 2 && !memcmp(header.bytes, "hd", 2));
	FAILS(mcapool_store_get(pool, "a\0c", 3, &b, NULL), NOT_EXIST, "c\"");
	mcapool_cursor cursor;
	mcapool_entry e;
	OK(mcapool_store_list(pool, NULL, 0, &cursor));
	OK(mcapool_store_delete(pool, "a\0b", 3));
	OK(mcapool_store_delete(pool, name, MCAPOOL_MAX_NAME));
	OK(mcapool_cursor_next_entry(cursor, &e, sizeof e));
	CHECK(e.name_size == 3 && !memcmp(e.name, "a\0b", 4) && e.size == 6 && e.header.size == 2);
	OK(mcapool_cursor_next_entry(cursor, &e, sizeof e));
	CHECK(strlen(e.name) == MCAPOOL_MAX_NAME && e.size == 0);
	FAILS(mcapool_cursor_next_entry(cursor, &e, sizeof e), EMPTY, "no more");
	CHECK(has(got, "value"));
	OK(mcapool_free(&got));
	OK(mcapool_finalize(pool));
}

static void *take_over(void *pool) {
	mcapool_buffer b;
	mcapool_load load;
	OK(mcapool_store_get_or_load(*(mcapool_pool *)pool, "n", 1, MCAPOOL_FOREVER, &b, NULL, &load));
	CHECK(load.id && !b.data);
	b = buffer_with(*(mcapool_pool *)pool, "loaded");
	OK(mcapool_load_finish(load, &b, "h", 1));
	FAILS(mcapool_load_finish(load, &b, "h", 1), STALE, "finished");
	OK(mcapool_free(&b));
	return NULL;
}

static void one_caller_loads_and_another_takes_over(void) {
	mcapool_pool one = join(), two = join();
	mcapool_buffer b, put;
	mcapool_header header;
	mcapool_load load, other;
	OK(mcapool_store_get_or_load(one, "n", 1, 0, &b, NULL, &load));
	FAILS(mcapool_store_get_or_load(two, "n", 1, 0, &b, NULL, &other), TIMED_OUT, "to load \"n\"");
	pthread_t waiter = start(take_over, &two);
	usleep(10000);
	OK(mcapool_load_abandon(load));
	FAILS(mcapool_load_abandon(load), STALE, "abandoned");
	finish(waiter);
	OK(mcapool_store_get_or_load(one, "n", 1, 0, &b, &header, &load));
	CHECK(!load.id && has(b, "loaded") && header.size == 1);
	OK(mcapool_store_delete(one, "n", 1));

	OK(mcapool_store_get_or_load(one, "n", 1, 0, &put, NULL, &load));
	put = buffer_with(two, "put");
	OK(mcapool_store_put(two, "n", 1, &put, NULL, 0));
	OK(mcapool_load_finish(load, &b, NULL, 0));
	OK(mcapool_free(&b));
	OK(mcapool_free(&put));
	OK(mcapool_store_get(one, "n", 1, &b, NULL));
	CHECK(has(b, "put"));
	OK(mcapool_free(&b));
	OK(mcapool_store_delete(one, "n", 1));

	/* A load that has lost does not wait for the next one, which began after a put and a delete. */
	for (int64_t timeout = 0; timeout >= MCAPOOL_FOREVER; timeout--) {
		OK(mcapool_store_get_or_load(one, "n", 1, timeout, &b, NULL, &load));
		OK(mcapool_store_put(two, "n", 1, &b, NULL, 0));
		OK(mcapool_store_delete(two, "n", 1));
		OK(mcapool_store_get_or_load(two, "n", 1, 0, &b, NULL, &other));
		OK(mcapool_load_finish(load, &b, NULL, 0));
		OK(mcapool_load_abandon(other));
	}

	OK(mcapool_store_get_or_load(one, "n", 1, 0, &b, NULL, &load));
	OK(mcapool_finalize(one));
	take_over(&two);
	OK(mcapool_store_delete(two, "n", 1));
	OK(mcapool_finalize(two));
}

static void parameters_are_checked(void) {
	mcapool_pool pool = {0};
#define OPEN(...) mcapool_open("test", (const char *[]){"dir=.", __VA_ARGS__, NULL}, &pool)
	FAILS(OPEN("sise=1MiB"), INVALID, "sise");
	FAILS(OPEN("size=much"), INVALID, "much");
	FAILS(OPEN("size"), INVALID, "size=1GiB");
	FAILS(OPEN("name=other"), INVALID, "name=other");
	FAILS(OPEN("components=anon"), INVALID, "components");
	FAILS(OPEN("create=false"), UNAVAILABLE, "test");
	FAILS(mcapool_open("", NULL, &pool), INVALID, "empty");
	FAILS(mcapool_inherit(&pool), UNAVAILABLE, "Export");
	CHECK(!pool.id);
}

static void a_config_file_and_the_environment_describe_pools(void) {
	FILE *file = fopen("pools.yaml", "w");
	CHECK(file && fputs("mpool: {components: anon}\npools:\n  frames: {components: sm, sm: {name: f, dir: ., size: 4MiB}}\n", file) >= 0 && !fclose(file));
	mcapool_pool pool;
	mcapool_sender sender;
	OK(mcapool_open_config("pools.yaml", "frames", &pool));
	CHECK(stats_of(pool).capacity_bytes == 4 << 20);
	OK(mcapool_resize(pool, 8 << 20));
	FAILS(mcapool_resize(pool, SIZE_MAX), TOO_LARGE, "sm.max_size");
	CHECK(stats_of(pool).capacity_bytes == 8 << 20 && stats_of(pool).largest_free_run_bytes == 8 << 20);
	OK(mcapool_finalize(pool));
	OK(mcapool_open_config("pools.yaml", NULL, &pool));
	FAILS(mcapool_open_sender(pool, "q", NULL, 0, &sender), UNSUPPORTED, "sm");
	OK(mcapool_finalize(pool));
	FAILS(mcapool_open_config("missing.yaml", NULL, &pool), INVALID, "missing.yaml");

	CHECK(!setenv("MPOOL_COMPONENTS", "sm", 1) && !setenv("MPOOL_SM_DIR", ".", 1) && !setenv("MPOOL_SM_SIZE", "6MiB", 1));
	const char *paths[] = {NULL, "pools.yaml"};
	for (size_t i = 0; i < COUNT(paths); i++) {
		OK(mcapool_open_config(paths[i], NULL, &pool));
		CHECK(stats_of(pool).capacity_bytes == 6 << 20);
		OK(mcapool_finalize(pool));
	}
	CHECK(!unsetenv("MPOOL_SM_SIZE") && !unlink("pools.yaml"));
	OK(mcapool_open_config(NULL, NULL, &pool));
	CHECK(stats_of(pool).capacity_bytes == 32 << 20);
	OK(mcapool_finalize(pool));
}

static void every_result_has_its_own_words(void) {
	for (int a = MCAPOOL_OK; a <= MCAPOOL_ERR_FORKED; a++) {
		for (int b = MCAPOOL_OK; b < a; b++) {
			CHECK(strcmp(mcapool_strerror(a), mcapool_strerror(b)));
		}
	}
	CHECK(mcapool_strerror(-1) == mcapool_strerror(MCAPOOL_ERR_OTHER) && mcapool_strerror(1000) == mcapool_strerror(-1));
	CHECK(!*mcapool_last_error());
}

static void the_librarys_threads_take_no_signal_of_the_programs(void) {
	mcapool_pool pool = join();
	sigset_t term, before;
	sigemptyset(&term);
	sigaddset(&term, SIGTERM);
	CHECK(!pthread_sigmask(SIG_BLOCK, &term, &before) && !sigismember(&before, SIGTERM) && !kill(getpid(), SIGTERM));
	usleep(20000);
	CHECK(sigwaitinfo(&term, NULL) == SIGTERM);
	OK(mcapool_finalize(pool));
}

MAIN(TEST(buffers_are_allocated_resized_and_freed), TEST(a_full_pool_refuses_or_waits), TEST(a_leak_is_reported_and_stays_readable),
	TEST(debug_mode_reports_an_overrun), TEST(memory_is_registered), TEST(handles_pass_between_peers), TEST(messages_are_acknowledged_or_given_back),
	TEST(ack_spares_a_buffer_that_was_forwarded_or_resized), TEST(topics_reach_queues_which_are_listed_purged_and_deleted),
	TEST(the_descriptor_is_readable_when_a_message_waits), TEST(names_are_stored_listed_and_deleted), TEST(one_caller_loads_and_another_takes_over),
	TEST(parameters_are_checked), TEST(a_config_file_and_the_environment_describe_pools), TEST(every_result_has_its_own_words),
	TEST(the_librarys_threads_take_no_signal_of_the_programs))
