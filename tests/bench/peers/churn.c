/* Mixed-size churn: churn OPERATIONS 1 SLOTS MOVES. The standard input has the
 * moves of alloc_test.go: SLOTS that fill the table, then a cycle of MOVES. */
#include "allocator.h"
#include "peer.h"

static struct move { int32_t slot, size; } *moves;
static struct block { void *start; size_t size; } *live;
static long slots, cycle;

static void replace(const struct move *m, long n) {
	for (; n > 0; n--, m++) {
		struct block *b = &live[m->slot];
		if (b->start) {
			release(b->start, b->size);
		}
		b->size = m->size;
		b->start = allocate(b->size);
		peer_check(b->start != NULL, "allocate");
		peer_touch(b->start, b->size);
	}
}

static void churn(int thread, long n) {
	/* The timed thread fills the table, or its first frees would be remote ones. */
	if (!live[0].start) {
		replace(moves, slots);
	}
	for (; n > 0; n -= cycle) {
		replace(moves + slots, n < cycle ? n : cycle);
	}
}

int main(int argc, char **argv) {
	slots = peer_argument(argc, argv, 3);
	cycle = peer_argument(argc, argv, 4);
	moves = calloc(slots + cycle, sizeof *moves);
	live = calloc(slots, sizeof *live);
	peer_check(moves && live && fread(moves, sizeof *moves, slots + cycle, stdin) == slots + cycle, "reading the moves");
	peer_time(argc, argv, cycle, churn);
	return 0;
}
