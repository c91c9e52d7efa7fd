/* mcapool: memory pools, and buffers that pass between processes without a copy.
 *
 * A program that uses this library is a peer of a shared pool, as one in Go is. If it
 * dies, what it held is freed, and its messages are delivered again.
 *
 * - Any thread may call any function, but a signal handler may not. A handler that can
 *   interrupt a call needs SA_ONSTACK.
 * - A function that fails changes nothing, and mcapool_last_error says why. But one that
 *   ends something, such as free, close, ack or finish, ends its id even then.
 * - Pools, buffers and the rest are small values, which may be copied. One that
 *   has ended, or was never filled in, is an error to use, and not a crash.
 * - A time-out is in milliseconds: 0 does not wait, and a negative one waits for ever.
 *   Closing what a call waits in ends the wait.
 * - After fork, all that the child inherited is MCAPOOL_ERR_FORKED, and it cannot
 *   touch its parent's shared buffers. It can open pools of its own.
 * - Later versions add functions, results, and fields at the end of the structures
 *   whose size is passed beside them. Nothing else changes. */
#ifndef MCAPOOL_H
#define MCAPOOL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Results */

typedef int mcapool_result;

enum {
	MCAPOOL_OK = 0,
	MCAPOOL_ERR_OTHER = 1,       /* a failure of the system, or a result that you do not know */
	MCAPOOL_ERR_NO_MEMORY = 2,   /* the pool, or what backs it, is full for now */
	MCAPOOL_ERR_TOO_LARGE = 3,   /* it would not fit even in an empty pool */
	MCAPOOL_ERR_INVALID = 4,     /* a bad argument or parameter */
	MCAPOOL_ERR_STALE = 5,       /* a buffer, message, handle, registration or load that has ended */
	MCAPOOL_ERR_CLOSED = 6,      /* a pool, sender, receiver or cursor that has ended */
	MCAPOOL_ERR_LEAK = 7,        /* mcapool_finalize found buffers that were never freed */
	MCAPOOL_ERR_CORRUPT = 8,     /* memory or a file does not hold what it must */
	MCAPOOL_ERR_UNAVAILABLE = 9, /* the pool cannot be opened here, or not now */
	MCAPOOL_ERR_UNSUPPORTED = 10, /* this pool, or this version, cannot do that */
	MCAPOOL_ERR_NOT_EXIST = 11,  /* there is no such name or queue */
	MCAPOOL_ERR_EMPTY = 12,      /* a queue has no message for now, or a cursor no more */
	MCAPOOL_ERR_FULL = 13,       /* a queue takes no more for now, or a receiver has all it can */
	MCAPOOL_ERR_TIMED_OUT = 14,  /* a call has waited in vain */
	MCAPOOL_ERR_FORKED = 15      /* it belongs to the parent process */
};

#define MCAPOOL_FOREVER (-1)

/* Describes a result in a few words. */
const char *mcapool_strerror(mcapool_result result);

/* Describes this thread's last failure, with its remedy. The next one overwrites the text. */
const char *mcapool_last_error(void);

/* Pools */

typedef struct mcapool_pool {
	uint64_t id;
} mcapool_pool;

/* Joins the shared pool with that sm.name, and creates it if there is none. Parameters may be NULL,
 * or a list that ends with NULL, such as {"size=1GiB", "group=video", NULL}. "sm." may be left out. */
mcapool_result mcapool_open(const char *name, const char *const *parameters, mcapool_pool *pool);

/* Opens the pool that a config file and the MPOOL_* variables describe. Without a path, only the variables
 * count, and without a name it is the default pool. A private pool must be asked for, as by "components: anon".
 * Plugins are for programs in Go. */
mcapool_result mcapool_open_config(const char *path, const char *name, mcapool_pool *pool);

/* Joins the pool that the parent process gave to sm.Export. It works once. */
mcapool_result mcapool_inherit(mcapool_pool *pool);

/* Ends the pool and all that was opened in it, even if it fails. Messages are given back. Buffers that
 * are still held are MCAPOOL_ERR_LEAK, and their memory stays, private to this process. */
mcapool_result mcapool_finalize(mcapool_pool pool);

/* Raises the size of a shared pool, up to its sm.max_size, while its peers run. */
mcapool_result mcapool_resize(mcapool_pool pool, size_t size);

/* The fields of mpool.Stats in Go. */
typedef struct mcapool_stats {
	int64_t live_buffers, live_bytes, transit_buffers, transit_bytes;
	int64_t committed_bytes, metadata_bytes, pinned_bytes, capacity_bytes;
	int64_t peers, refusals, waits, recoveries, transit_expiries, unlinked;
	int64_t cache_hits, cache_misses, cache_evictions;
	int64_t largest_free_run_bytes, waiters, profile_failing;
} mcapool_stats;

mcapool_result mcapool_stats_of(mcapool_pool pool, mcapool_stats *stats, size_t stats_size);

/* Buffers */

/* One hold on a block. A call that ends the hold sets data to NULL and size to 0.
 * A buffer that is all zeros is empty: it can be freed, sent and stored. */
typedef struct mcapool_buffer {
	void *data;
	size_t size;
	uint64_t id;
} mcapool_buffer;

/* Allocates a buffer with unspecified contents. Align is a power of two up to 2 MiB, or 0 for 64. */
mcapool_result mcapool_alloc(mcapool_pool pool, size_t size, size_t align, int64_t timeout_ms, mcapool_buffer *buffer);

/* Resizes a buffer, and may move it. It needs the only hold on the block. A size of 0 frees it. */
mcapool_result mcapool_realloc(mcapool_pool pool, mcapool_buffer *buffer, size_t size);

/* Ends the hold, even if debug mode has an overrun to report. */
mcapool_result mcapool_free(mcapool_buffer *buffer);

/* Registration */

enum { MCAPOOL_LOCAL_WRITE = 1, MCAPOOL_REMOTE_READ = 2, MCAPOOL_REMOTE_WRITE = 4, MCAPOOL_REMOTE_ATOMIC = 8 };

typedef struct mcapool_registration {
	uint64_t id;
	uint32_t lkey, rkey;
} mcapool_registration;

/* Pins any memory of the caller's, with the pool's registrar or else with mlock. */
mcapool_result mcapool_register(mcapool_pool pool, void *data, size_t size, uint32_t access, mcapool_registration *registration);
mcapool_result mcapool_deregister(mcapool_registration registration);

/* Handles, for a transport of your own */

/* A handle's text, which ends with a zero byte and is the same in every language. */
typedef struct mcapool_handle {
	char text[128];
} mcapool_handle;

/* Makes a handle that any peer may import while somebody holds the block. The caller keeps its hold. */
mcapool_result mcapool_share(const mcapool_buffer *buffer, mcapool_handle *handle);

/* Turns the block's only hold into a handle that one import turns back. */
mcapool_result mcapool_transfer(mcapool_buffer *buffer, mcapool_handle *handle);

mcapool_result mcapool_import(mcapool_pool pool, const char *handle, mcapool_buffer *buffer);

/* Queues and topics */

#define MCAPOOL_MAX_NAME 255
#define MCAPOOL_MAX_HEADER 256

typedef struct mcapool_header {
	size_t size;
	unsigned char bytes[MCAPOOL_MAX_HEADER];
} mcapool_header;

/* The creator's options are the queue's. A later caller leaves a field zero to take it. */
typedef struct mcapool_queue_options {
	const char *topic;      /* the queue also gets all that is sent to this topic */
	int64_t depth;          /* messages that may wait from each sender; 256 by default */
	int64_t max_deliveries; /* a message is dropped after so many with no ack; 0 is no limit */
	int64_t drop_oldest;    /* a sender at its depth drops its oldest message instead of waiting */
	int64_t transient;      /* the queue and its messages end when its creator closes it or dies */
	int64_t attach_only;    /* a missing queue is MCAPOOL_ERR_NOT_EXIST */
} mcapool_queue_options;

typedef struct mcapool_sender {
	uint64_t id;
} mcapool_sender;

typedef struct mcapool_receiver {
	uint64_t id;
} mcapool_receiver;

/* Each creates the queue or attaches to it. Options may be NULL. */
mcapool_result mcapool_open_sender(mcapool_pool pool, const char *queue, const mcapool_queue_options *options, size_t options_size, mcapool_sender *sender);
mcapool_result mcapool_open_receiver(mcapool_pool pool, const char *queue, const mcapool_queue_options *options, size_t options_size, mcapool_receiver *receiver);

/* Opens a sender to all the queues that have the topic at each send. */
mcapool_result mcapool_open_topic(mcapool_pool pool, const char *topic, mcapool_sender *sender);

/* Allocates a buffer once the queue could take it. With a time-out of 0 it may wait for a millisecond. */
mcapool_result mcapool_sender_alloc(mcapool_sender sender, size_t size, int64_t timeout_ms, mcapool_buffer *buffer);

/* Puts the caller's hold in the queue, with a copy of the header. After a failure the caller still has it. */
mcapool_result mcapool_send(mcapool_sender sender, mcapool_buffer *buffer, const void *header, size_t header_size, int64_t timeout_ms);

/* Counts the living receivers. */
mcapool_result mcapool_sender_receivers(mcapool_sender sender, int64_t *count);
mcapool_result mcapool_sender_close(mcapool_sender sender);

/* Others may read the buffer too, or be given it again: write results to a new one. */
typedef struct mcapool_message {
	uint64_t id;
	int64_t delivery; /* from 1 */
	mcapool_buffer buffer;
	mcapool_header header;
} mcapool_message;

mcapool_result mcapool_receive(mcapool_receiver receiver, int64_t timeout_ms, mcapool_message *message);

/* Ends the message, and the hold on its buffer unless that was freed, sent or reallocated. */
mcapool_result mcapool_ack(mcapool_message *message);

/* Gives the message back, to be delivered again. The caller must still free its buffer. */
mcapool_result mcapool_nack(const mcapool_message *message);

/* Returns a descriptor for poll or epoll. It is readable until a receive with a time-out of 0 gets no
 * message, and then again once one may. Do not read or close it: it ends with the receiver. */
mcapool_result mcapool_receiver_fd(mcapool_receiver receiver, int *fd);

/* Counts the living senders. */
mcapool_result mcapool_receiver_senders(mcapool_receiver receiver, int64_t *count);

/* Gives back the messages that were not acknowledged. The caller must still free their buffers. */
mcapool_result mcapool_receiver_close(mcapool_receiver receiver);

/* Drops the messages that wait, and counts them. */
mcapool_result mcapool_purge_queue(mcapool_pool pool, const char *queue, int64_t *dropped);
mcapool_result mcapool_delete_queue(mcapool_pool pool, const char *queue);

/* Names. Each is 1 to 255 bytes of any value. */

/* Stores a buffer in place of what the name had. The caller keeps its hold. */
mcapool_result mcapool_store_put(mcapool_pool pool, const char *name, size_t name_size, const mcapool_buffer *buffer, const void *header, size_t header_size);

/* Returns a hold of the caller's own. Header may be NULL. */
mcapool_result mcapool_store_get(mcapool_pool pool, const char *name, size_t name_size, mcapool_buffer *buffer, mcapool_header *header);
mcapool_result mcapool_store_delete(mcapool_pool pool, const char *name, size_t name_size);

typedef struct mcapool_load {
	uint64_t id;
} mcapool_load;

/* Gets a buffer, and sets load->id to 0. If the name is missing, one of all who ask gets a load instead,
 * and must finish or abandon it. The rest wait, and one takes over if it abandons the load or dies. */
mcapool_result mcapool_store_get_or_load(mcapool_pool pool, const char *name, size_t name_size, int64_t timeout_ms, mcapool_buffer *buffer, mcapool_header *header, mcapool_load *load);

/* Stores the buffer, unless a put was first: the caller keeps its hold. The load ends even if this fails. */
mcapool_result mcapool_load_finish(mcapool_load load, const mcapool_buffer *buffer, const void *header, size_t header_size);
mcapool_result mcapool_load_abandon(mcapool_load load);

/* Lists. A cursor has what was there when it was made, in the order of the names. */

typedef struct mcapool_cursor {
	uint64_t id;
} mcapool_cursor;

typedef struct mcapool_entry {
	char name[MCAPOOL_MAX_NAME + 1]; /* a zero byte follows it */
	size_t name_size, size;
	mcapool_header header;
} mcapool_entry;

/* The fields of queue.Stats in Go. */
typedef struct mcapool_queue_stats {
	char name[MCAPOOL_MAX_NAME + 1], topic[MCAPOOL_MAX_NAME + 1];
	int64_t depth, max_deliveries, drop_oldest, transient;
	int64_t waiting, waiting_bytes, oldest_ms, unacknowledged;
	int64_t senders, receivers, drops, redeliveries;
} mcapool_queue_stats;

mcapool_result mcapool_store_list(mcapool_pool pool, const char *prefix, size_t prefix_size, mcapool_cursor *cursor);
mcapool_result mcapool_list_queues(mcapool_pool pool, mcapool_cursor *cursor);

/* After the last, the result is MCAPOOL_ERR_EMPTY. */
mcapool_result mcapool_cursor_next_entry(mcapool_cursor cursor, mcapool_entry *entry, size_t entry_size);
mcapool_result mcapool_cursor_next_queue(mcapool_cursor cursor, mcapool_queue_stats *stats, size_t stats_size);
mcapool_result mcapool_cursor_close(mcapool_cursor cursor);

#ifdef __cplusplus
}
#endif

#endif
