/* The allocator that the program is built for, by its own entry points, so that
 * the C library's malloc cannot stand in for it. */
#ifndef ALLOCATOR_H
#define ALLOCATOR_H

#if defined USE_mimalloc
#include <mimalloc.h>
/* Its fastest: no pages given back to the kernel. */
__attribute__((constructor)) static void configure(void) {
	mi_option_disable(mi_option_allow_decommit);
	mi_option_disable(mi_option_page_reset);
}
static inline void *allocate(size_t size) { return mi_malloc(size); }
static inline void release(void *block, size_t size) { mi_free(block); }
#elif defined USE_jemalloc
#include <jemalloc/jemalloc.h>
/* Its fastest: a deep thread cache that takes every size used here and is seldom
 * swept, and no pages given back to the kernel. */
const char *malloc_conf = "tcache_max:65536,tcache_nslots_large:200,tcache_gc_incr_bytes:1073741824,dirty_decay_ms:-1";
static inline void *allocate(size_t size) { return mallocx(size, 0); }
static inline void release(void *block, size_t size) { sdallocx(block, size, 0); }
#endif

#endif
