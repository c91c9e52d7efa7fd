// Allocates, touches and frees in one shared heap:
// boost_interprocess OPERATIONS PROCESSES SIZE ALGORITHM,
// where ALGORITHM is 1 for rbtree_best_fit, the default, and 2 for simple_seq_fit.
#include <boost/interprocess/mem_algo/rbtree_best_fit.hpp>
#include <boost/interprocess/mem_algo/simple_seq_fit.hpp>
#include <boost/interprocess/sync/mutex_family.hpp>

#include "peer.h"

namespace ipc = boost::interprocess;

// The algorithm is what managed_shared_memory forwards to. Placing it in an
// inherited mapping leaves no file to remove.
template <class Heap> static void run(int argc, char **argv) {
	const size_t room = 32 << 20;
	static const size_t size = peer_argument(argc, argv, 3);
	static Heap *heap = new (peer_shared(room)) Heap(room, 0);
	peer_time_processes(argc, argv, 100, [](int, long n) {
		for (; n > 0; n--) {
			void *block = heap->allocate(size);
			peer_check(block != nullptr, "allocate");
			peer_touch(block, size);
			heap->deallocate(block);
		}
	});
	peer_check(heap->all_memory_deallocated(), "a block is still allocated");
}

int main(int argc, char **argv) {
	if (peer_argument(argc, argv, 4) == 1) {
		run<ipc::rbtree_best_fit<ipc::mutex_family>>(argc, argv);
	} else {
		run<ipc::simple_seq_fit<ipc::mutex_family>>(argc, argv);
	}
}
