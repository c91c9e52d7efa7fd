/* Allocates, touches and frees through our C library: libmcapool OPERATIONS THREADS SIZE. */
#include <mcapool.h>

#include "peer.h"

static mcapool_pool pool;
static size_t size;

static void cycle(int thread, long n) {
	for (mcapool_buffer buffer; n > 0; n--) {
		peer_check(mcapool_alloc(pool, size, 0, 0, &buffer) == MCAPOOL_OK, "mcapool_alloc");
		peer_touch(buffer.data, size);
		peer_check(mcapool_free(&buffer) == MCAPOOL_OK, "mcapool_free");
	}
}

int main(int argc, char **argv) {
	const char *parameters[] = {"backing=memfd", NULL};
	size = peer_argument(argc, argv, 3);
	peer_check(mcapool_open("benchmark", parameters, &pool) == MCAPOOL_OK, "mcapool_open");
	peer_time(argc, argv, 100, cycle);
	peer_check(mcapool_finalize(pool) == MCAPOOL_OK, "mcapool_finalize");
}
