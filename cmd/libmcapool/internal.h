/* What the library's C and Go share. */
#ifndef MCAPOOL_INTERNAL_H
#define MCAPOOL_INTERNAL_H

#include "mcapool.h"

/* cgo has no const. */
typedef const char const_char;
typedef const char *const const_string;
typedef const void const_void;
typedef const mcapool_buffer const_buffer;
typedef const mcapool_message const_message;
typedef const mcapool_queue_options const_options;

/* Each sets the text of this thread's last error, and returns result. */
mcapool_result fail(mcapool_result result, const char *format, ...) __attribute__((format(printf, 2, 3)));
mcapool_result fail_with(mcapool_result result, const char *text, int size);

/* Not 0 in a forked child, where this copy's Go must never run again. */
extern int forked;

/* How many copies of the library this process has had before its newest. Ids carry it. */
extern unsigned generation;

/* Returns a function of the copy that serves a forked child, or NULL until the child has opened a pool.
 * It is looked up once, and kept under the index. */
void *child_function(int index, const char *name);
enum { MAX_FUNCTIONS = 64 };

/* Fails with MCAPOOL_ERR_FORKED. */
mcapool_result refuse_inherited(void);

/* Between these two, no fork happens. */
void block_forks(void);
void allow_forks(void);

/* Loads the child's copy, unless that has been done. The caller blocks forks. */
mcapool_result load_child_library(void);

/* What a forked child must give up of a shared pool. The caller of either function blocks forks. */
struct membership {
	int meta_fd, data_fd; /* which have its locks */
	void *data;
	size_t size;
	struct membership *next;
};
void add_membership(struct membership *m);
void remove_membership(struct membership *m);

#endif
