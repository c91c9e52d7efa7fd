/* One thing of each kind, and a call of every function that takes it. */
#include "check.h"

enum kind { POOL, BUFFER, REGISTRATION, SENDER, RECEIVER, MESSAGE, LOAD, CURSOR, KINDS };

struct things {
	uint64_t id[KINDS];
	mcapool_buffer buffer;
};

#define AS(type, value) ((mcapool_##type){.id = value})

/* The queue "q" has one message, which is received. */
static inline struct things one_of_each(void) {
	static char memory[64];
	mcapool_pool pool = join();
	mcapool_sender sender = sender_to(pool, "q");
	mcapool_receiver receiver = RECEIVER(pool, "q", 0);
	mcapool_buffer buffer;
	mcapool_registration registration;
	mcapool_load load;
	mcapool_cursor cursor;
	send_text(pool, sender, "job");
	mcapool_message message = receive_text(receiver, "job", 1);
	OK(mcapool_register(pool, memory, sizeof memory, 0, &registration));
	OK(mcapool_store_get_or_load(pool, "load", 4, 0, &buffer, NULL, &load));
	OK(mcapool_list_queues(pool, &cursor));
	buffer = buffer_with(pool, "held");
	return (struct things){{pool.id, buffer.id, registration.id, sender.id, receiver.id, message.id, load.id, cursor.id}, buffer};
}

/* Ends them all in their order, which fails unless each is still good. */
static inline void end_each(struct things t) {
	CHECK(has(t.buffer, "held"));
	OK(mcapool_cursor_close(AS(cursor, t.id[CURSOR])));
	OK(mcapool_load_abandon(AS(load, t.id[LOAD])));
	OK(mcapool_ack(&AS(message, t.id[MESSAGE])));
	OK(mcapool_receiver_close(AS(receiver, t.id[RECEIVER])));
	OK(mcapool_sender_close(AS(sender, t.id[SENDER])));
	OK(mcapool_deregister(AS(registration, t.id[REGISTRATION])));
	OK(mcapool_free(&t.buffer));
	OK(mcapool_finalize(AS(pool, t.id[POOL])));
}

/* Gives id to every function in the place of a kind. The other arguments are good. */
static inline void all_refuse(enum kind kind, uint64_t id, struct things good, mcapool_result want, const char *phrase) {
	mcapool_pool pool = {kind == POOL ? id : good.id[POOL]};
	mcapool_sender sender = {kind == SENDER ? id : good.id[SENDER]};
	mcapool_buffer b = {0}, bad = {&b, 1, id};
	mcapool_message m = {.id = id};
	mcapool_receiver receiver = {id};
	mcapool_cursor cursor = {id};
	mcapool_load load = {id};
	mcapool_registration registration = {.id = id};
	mcapool_stats stats;
	mcapool_handle handle;
	mcapool_entry entry;
	mcapool_queue_stats queue;
	int64_t n;
	int fd;
#define REFUSES(call) expect(__FILE__, __LINE__, mcapool_##call, want, phrase)
	switch (kind) {
	case POOL:
		REFUSES(resize(pool, 1));
		REFUSES(stats_of(pool, &stats, sizeof stats));
		REFUSES(alloc(pool, 1, 0, 0, &b));
		REFUSES(realloc(pool, &b, 1));
		REFUSES(register(pool, &b, 1, 0, &registration));
		REFUSES(import(pool, "", &b));
		REFUSES(open_sender(pool, "q", NULL, 0, &sender));
		REFUSES(open_receiver(pool, "q", NULL, 0, &receiver));
		REFUSES(open_topic(pool, "t", &sender));
		REFUSES(purge_queue(pool, "q", &n));
		REFUSES(delete_queue(pool, "q"));
		REFUSES(store_put(pool, "n", 1, &b, NULL, 0));
		REFUSES(store_get(pool, "n", 1, &b, NULL));
		REFUSES(store_delete(pool, "n", 1));
		REFUSES(store_get_or_load(pool, "n", 1, 0, &b, NULL, &load));
		REFUSES(store_list(pool, "", 0, &cursor));
		REFUSES(list_queues(pool, &cursor));
		REFUSES(finalize(pool));
		break;
	case BUFFER:
		REFUSES(realloc(pool, &bad, 1));
		REFUSES(share(&bad, &handle));
		REFUSES(transfer(&bad, &handle));
		REFUSES(send(sender, &bad, NULL, 0, 0));
		REFUSES(store_put(pool, "n", 1, &bad, NULL, 0));
		REFUSES(free(&bad));
		break;
	case REGISTRATION:
		REFUSES(deregister(registration));
		break;
	case SENDER:
		REFUSES(sender_alloc(sender, 1, 0, &b));
		REFUSES(send(sender, &b, NULL, 0, 0));
		REFUSES(sender_receivers(sender, &n));
		REFUSES(sender_close(sender));
		break;
	case RECEIVER:
		REFUSES(receive(receiver, 0, &m));
		REFUSES(receiver_fd(receiver, &fd));
		REFUSES(receiver_senders(receiver, &n));
		REFUSES(receiver_close(receiver));
		break;
	case MESSAGE:
		REFUSES(ack(&m));
		REFUSES(nack(&m));
		break;
	case LOAD:
		REFUSES(load_finish(load, &b, NULL, 0));
		REFUSES(load_abandon(load));
		break;
	default:
		REFUSES(cursor_next_entry(cursor, &entry, sizeof entry));
		REFUSES(cursor_next_queue(cursor, &queue, sizeof queue));
		REFUSES(cursor_close(cursor));
	}
}
