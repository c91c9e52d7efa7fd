/* Allocates, touches and frees with Open MPI: mpi_alloc_mem OPERATIONS THREADS SIZE. */
#include <mpi.h>

#include "peer.h"

static long size;

/* MPI's default error handler ends the program. */
static void cycle(int thread, long n) {
	for (; n > 0; n--) {
		void *block;
		MPI_Alloc_mem(size, MPI_INFO_NULL, &block);
		peer_touch(block, size);
		MPI_Free_mem(block);
	}
}

int main(int argc, char **argv) {
	int level;
	size = peer_argument(argc, argv, 3);
	MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
	peer_check(level == MPI_THREAD_MULTIPLE, "MPI_THREAD_MULTIPLE");
	peer_time(argc, argv, 100, cycle);
	return MPI_Finalize();
}
