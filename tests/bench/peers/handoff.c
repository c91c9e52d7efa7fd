/* One thread allocates and another frees: handoff OPERATIONS 2 SIZE.
 * The ring is that of handoff_test.go, with atomics as strong as Go's. */
#include <stdatomic.h>

#include "allocator.h"
#include "peer.h"

enum { BATCH = 64, BATCHES = 16 };

static _Alignas(128) atomic_ulong filled;
static _Alignas(128) atomic_ulong emptied;
static _Alignas(128) void *ring[BATCHES][BATCH];
static _Alignas(128) size_t size;

static void produce(long n) {
	for (unsigned long at = filled; n > 0; n -= BATCH) {
		while (at - emptied == BATCHES) {}
		void **batch = ring[at % BATCHES];
		for (int i = 0; i < BATCH && i < n; i++) {
			void *block = allocate(size);
			peer_check(block != NULL, "allocate");
			peer_touch(block, size);
			batch[i] = block;
		}
		filled = ++at;
	}
}

static void consume(long n) {
	for (unsigned long at = emptied; n > 0; n -= BATCH) {
		while (at == filled) {}
		void **batch = ring[at % BATCHES];
		for (int i = 0; i < BATCH && i < n; i++) {
			release(batch[i], size);
		}
		emptied = ++at;
	}
}

static void handoff(int thread, long n) { (thread == 0 ? produce : consume)(n); }

int main(int argc, char **argv) {
	size = peer_argument(argc, argv, 3);
	peer_time(argc, argv, 8 * BATCHES * BATCH, handoff);
	return 0;
}
