//go:build linux && cgo && mcapool_library

/* The library's functions. Each calls its namesake in Go, or in a forked child, the child's library. */
#include "_cgo_export.h"

/* Takes the text of a failure from the child's library. */
static mcapool_result child_result(mcapool_result result) {
	const char *(*text)(void) = child_function(__COUNTER__, "mcapool_last_error");
	return result == MCAPOOL_OK ? result : fail(result, "%s", text());
}

#define RESULT_OF(name, ...) \
	__extension__({ \
		__typeof__(mcapool_##name) *function; \
		!forked ? go_##name(__VA_ARGS__) \
		: (function = child_function(__COUNTER__, "mcapool_" #name)) ? child_result(function(__VA_ARGS__)) \
		: refuse_inherited(); \
	})

#define CALL(name, ...) return RESULT_OF(name, __VA_ARGS__)

/* Is for a call that opens or closes the descriptors which a fork must know of. */
#define CALL_BETWEEN_FORKS(name, in_child, ...) \
	block_forks(); \
	mcapool_result result = forked ? in_child : MCAPOOL_OK; \
	if (result == MCAPOOL_OK) { \
		result = RESULT_OF(name, __VA_ARGS__); \
	} \
	allow_forks(); \
	return result

mcapool_result mcapool_open(const char *name, const char *const *parameters, mcapool_pool *pool) {
	CALL_BETWEEN_FORKS(open, load_child_library(), name, parameters, pool);
}
mcapool_result mcapool_open_config(const char *path, const char *name, mcapool_pool *pool) {
	CALL_BETWEEN_FORKS(open_config, load_child_library(), path, name, pool);
}
mcapool_result mcapool_inherit(mcapool_pool *pool) {
	CALL_BETWEEN_FORKS(inherit, load_child_library(), pool);
}
mcapool_result mcapool_finalize(mcapool_pool pool) {
	CALL_BETWEEN_FORKS(finalize, MCAPOOL_OK, pool);
}
mcapool_result mcapool_resize(mcapool_pool pool, size_t size) {
	CALL(resize, pool, size);
}
mcapool_result mcapool_stats_of(mcapool_pool pool, mcapool_stats *stats, size_t stats_size) {
	CALL(stats_of, pool, stats, stats_size);
}
mcapool_result mcapool_alloc(mcapool_pool pool, size_t size, size_t align, int64_t timeout_ms, mcapool_buffer *buffer) {
	CALL(alloc, pool, size, align, timeout_ms, buffer);
}
mcapool_result mcapool_realloc(mcapool_pool pool, mcapool_buffer *buffer, size_t size) {
	CALL(realloc, pool, buffer, size);
}
mcapool_result mcapool_free(mcapool_buffer *buffer) {
	CALL(free, buffer);
}
mcapool_result mcapool_register(mcapool_pool pool, void *data, size_t size, uint32_t access, mcapool_registration *registration) {
	CALL(register, pool, data, size, access, registration);
}
mcapool_result mcapool_deregister(mcapool_registration registration) {
	CALL(deregister, registration);
}
mcapool_result mcapool_share(const mcapool_buffer *buffer, mcapool_handle *handle) {
	CALL(share, buffer, handle);
}
mcapool_result mcapool_transfer(mcapool_buffer *buffer, mcapool_handle *handle) {
	CALL(transfer, buffer, handle);
}
mcapool_result mcapool_import(mcapool_pool pool, const char *handle, mcapool_buffer *buffer) {
	CALL(import, pool, handle, buffer);
}
mcapool_result mcapool_open_sender(mcapool_pool pool, const char *queue, const mcapool_queue_options *options, size_t options_size, mcapool_sender *sender) {
	CALL(open_sender, pool, queue, options, options_size, sender);
}
mcapool_result mcapool_open_receiver(mcapool_pool pool, const char *queue, const mcapool_queue_options *options, size_t options_size, mcapool_receiver *receiver) {
	CALL(open_receiver, pool, queue, options, options_size, receiver);
}
mcapool_result mcapool_open_topic(mcapool_pool pool, const char *topic, mcapool_sender *sender) {
	CALL(open_topic, pool, topic, sender);
}
mcapool_result mcapool_sender_alloc(mcapool_sender sender, size_t size, int64_t timeout_ms, mcapool_buffer *buffer) {
	CALL(sender_alloc, sender, size, timeout_ms, buffer);
}
mcapool_result mcapool_send(mcapool_sender sender, mcapool_buffer *buffer, const void *header, size_t header_size, int64_t timeout_ms) {
	CALL(send, sender, buffer, header, header_size, timeout_ms);
}
mcapool_result mcapool_sender_receivers(mcapool_sender sender, int64_t *count) {
	CALL(sender_receivers, sender, count);
}
mcapool_result mcapool_sender_close(mcapool_sender sender) {
	CALL(sender_close, sender);
}
mcapool_result mcapool_receive(mcapool_receiver receiver, int64_t timeout_ms, mcapool_message *message) {
	CALL(receive, receiver, timeout_ms, message);
}
mcapool_result mcapool_ack(mcapool_message *message) {
	CALL(ack, message);
}
mcapool_result mcapool_nack(const mcapool_message *message) {
	CALL(nack, message);
}
mcapool_result mcapool_receiver_fd(mcapool_receiver receiver, int *fd) {
	CALL(receiver_fd, receiver, fd);
}
mcapool_result mcapool_receiver_senders(mcapool_receiver receiver, int64_t *count) {
	CALL(receiver_senders, receiver, count);
}
mcapool_result mcapool_receiver_close(mcapool_receiver receiver) {
	CALL(receiver_close, receiver);
}
mcapool_result mcapool_purge_queue(mcapool_pool pool, const char *queue, int64_t *dropped) {
	CALL(purge_queue, pool, queue, dropped);
}
mcapool_result mcapool_delete_queue(mcapool_pool pool, const char *queue) {
	CALL(delete_queue, pool, queue);
}
mcapool_result mcapool_store_put(mcapool_pool pool, const char *name, size_t name_size, const mcapool_buffer *buffer, const void *header, size_t header_size) {
	CALL(store_put, pool, name, name_size, buffer, header, header_size);
}
mcapool_result mcapool_store_get(mcapool_pool pool, const char *name, size_t name_size, mcapool_buffer *buffer, mcapool_header *header) {
	CALL(store_get, pool, name, name_size, buffer, header);
}
mcapool_result mcapool_store_delete(mcapool_pool pool, const char *name, size_t name_size) {
	CALL(store_delete, pool, name, name_size);
}
mcapool_result mcapool_store_get_or_load(mcapool_pool pool, const char *name, size_t name_size, int64_t timeout_ms, mcapool_buffer *buffer, mcapool_header *header, mcapool_load *load) {
	CALL(store_get_or_load, pool, name, name_size, timeout_ms, buffer, header, load);
}
mcapool_result mcapool_load_finish(mcapool_load load, const mcapool_buffer *buffer, const void *header, size_t header_size) {
	CALL(load_finish, load, buffer, header, header_size);
}
mcapool_result mcapool_load_abandon(mcapool_load load) {
	CALL(load_abandon, load);
}
mcapool_result mcapool_store_list(mcapool_pool pool, const char *prefix, size_t prefix_size, mcapool_cursor *cursor) {
	CALL(store_list, pool, prefix, prefix_size, cursor);
}
mcapool_result mcapool_list_queues(mcapool_pool pool, mcapool_cursor *cursor) {
	CALL(list_queues, pool, cursor);
}
mcapool_result mcapool_cursor_next_entry(mcapool_cursor cursor, mcapool_entry *entry, size_t entry_size) {
	CALL(cursor_next_entry, cursor, entry, entry_size);
}
mcapool_result mcapool_cursor_next_queue(mcapool_cursor cursor, mcapool_queue_stats *stats, size_t stats_size) {
	CALL(cursor_next_queue, cursor, stats, stats_size);
}
mcapool_result mcapool_cursor_close(mcapool_cursor cursor) {
	CALL(cursor_close, cursor);
}

_Static_assert(__COUNTER__ <= MAX_FUNCTIONS, "raise MAX_FUNCTIONS");
