// Finds named objects at random in one shared heap:
// boost_find OPERATIONS PROCESSES NAMES INDEX,
// where INDEX is 1 for the default, a tree, and 2 for a hash table.
#include <boost/interprocess/indexes/iunordered_set_index.hpp>
#include <boost/interprocess/managed_shared_memory.hpp>

#include "peer.h"

namespace ipc = boost::interprocess;

struct Object {
	char bytes[64];
};

// As nameOf in store_linux_test.go.
static void spell(char name[17], uint64_t i) {
	uint64_t bits = i * 0x9e3779b97f4a7c15;
	for (int at = 0; at < 16; at++, bits >>= 4) {
		name[at] = 'a' + bits % 16;
	}
	name[16] = 0;
}

// The segment manager is what managed_shared_memory forwards to. Placing it in an
// inherited mapping leaves no file to remove.
template <template <class> class Index> static void run(int argc, char **argv) {
	using Manager = ipc::segment_manager<char, ipc::rbtree_best_fit<ipc::mutex_family>, Index>;
	const size_t room = 128 << 20;
	static const long names = peer_argument(argc, argv, 3);
	static Manager *manager = new (peer_shared(room)) Manager(room);
	manager->reserve_named_objects(names);
	char name[17];
	for (long i = 0; i < names; i++) {
		spell(name, i);
		manager->template construct<Object>(name)();
	}
	peer_time_processes(argc, argv, 2 * names, [](int process, long n) {
		char name[17];
		for (uint64_t random = process + n; n > 0; n--) {
			random = random * 6364136223846793005 + 1;
			spell(name, (random >> 32) * names >> 32);
			peer_check(manager->template find<Object>(name).first != nullptr, "find");
		}
	});
}

int main(int argc, char **argv) {
	if (peer_argument(argc, argv, 4) == 1) {
		run<ipc::iset_index>(argc, argv);
	} else {
		run<ipc::iunordered_set_index>(argc, argv);
	}
}
