/* Hits in UCX's registration cache: ucx_rcache OPERATIONS THREADS REGIONS.
 * The layout and the order are those of register_linux_test.go. */
#include <ucs/memory/rcache.h>

#include "peer.h"

enum { LENGTH = 4096, STRIDE = 2 * LENGTH };

static ucs_rcache_t *cache;
static char *area;
static uint64_t regions, pins;

static ucs_status_t pin(void *context, ucs_rcache_t *c, void *arg, ucs_rcache_region_t *region, uint16_t flags) {
	__atomic_add_fetch(&pins, 1, __ATOMIC_RELAXED);
	return UCS_OK;
}

static void unpin(void *context, ucs_rcache_t *c, ucs_rcache_region_t *region) {}

static void describe(void *context, ucs_rcache_t *c, ucs_rcache_region_t *region, char *text, size_t max) { *text = '\0'; }

static inline void use(uint64_t i) {
	ucs_rcache_region_t *region;
	peer_check(ucs_rcache_get(cache, area + i * STRIDE, LENGTH, PROT_READ | PROT_WRITE, NULL, &region) == UCS_OK, "ucs_rcache_get");
	ucs_rcache_region_put(cache, region);
}

static void hit(int thread, long n) {
	for (uint32_t x = thread + 1; n > 0; n--) {
		x = x * 1664525 + 1013904223;
		use(x * regions >> 32);
	}
}

int main(int argc, char **argv) {
	regions = peer_argument(argc, argv, 3);
	area = mmap(NULL, regions * STRIDE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	peer_check(area != MAP_FAILED, "mmap");

	/* Its fastest: no memory hooks, no page-frame check and no limits. */
	static const ucs_rcache_ops_t ops = {pin, unpin, describe};
	const ucs_rcache_params_t params = {
		.region_struct_size = sizeof(ucs_rcache_region_t),
		.alignment = LENGTH,
		.max_alignment = LENGTH,
		.ops = &ops,
		.flags = UCS_RCACHE_FLAG_NO_PFN_CHECK,
		.max_regions = -1UL,
		.max_size = SIZE_MAX,
		.max_unreleased = SIZE_MAX,
	};
	peer_check(ucs_rcache_create(&params, "bench", NULL, &cache) == UCS_OK, "ucs_rcache_create");
	for (uint64_t i = 0; i < regions; i++) {
		use(i);
	}
	peer_time(argc, argv, 4 * regions, hit);
	peer_check(pins == regions, "some operations were misses");
	ucs_rcache_destroy(cache);
	return 0;
}
