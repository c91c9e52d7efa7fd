/* Round trips between two polling processes: iceoryx OPERATIONS 2 SIZE SUBSCRIBERS.
 * The steps are those of roundtrip_linux_test.go, which also starts the daemon. */
#include <iceoryx_binding_c/api.h>

#include "peer.h"

static uint32_t size;
static iox_pub_t publisher;
enum { MAX_SUBSCRIBERS = 8 };
static iox_sub_t subscribers[MAX_SUBSCRIBERS];
static int subscriber_count;
static pthread_barrier_t *connected;

static void leave(void) {
	for (int i = 0; i < subscriber_count; i++) {
		iox_sub_deinit(subscribers[i]);
	}
	iox_pub_deinit(publisher);
}

static void join(int side) {
	static const char *names[] = {"mcapool-bench-ping", "mcapool-bench-pong"};
	static iox_pub_storage_t publisher_storage;
	static iox_sub_storage_t subscriber_storage[MAX_SUBSCRIBERS];
	iox_set_loglevel(Iceoryx_LogLevel_Error);
	iox_runtime_init(names[side]);

	/* Its fastest: no history, and a queue of one. */
	iox_pub_options_t offer;
	iox_pub_options_init(&offer);
	offer.historyCapacity = 0;
	iox_sub_options_t request;
	iox_sub_options_init(&request);
	request.queueCapacity = 1;
	request.historyRequest = 0;
	subscriber_count = side == 0 ? 1 : subscriber_count;
	for (int i = 0; i < subscriber_count; i++) {
		subscribers[i] = iox_sub_init(&subscriber_storage[i], "bench", "trip", names[!side], &request);
	}
	publisher = iox_pub_init(&publisher_storage, "bench", "trip", names[side], &offer);
	atexit(leave);
	while (!iox_pub_has_subscribers(publisher)) {
		usleep(1000);
	}
	/* Nobody sends until the daemon has connected every subscriber. */
	for (int i = 0; i < subscriber_count; i++) {
		while (iox_sub_get_subscription_state(subscribers[i]) != SubscribeState_SUBSCRIBED) {
			usleep(1000);
		}
	}
	pthread_barrier_wait(connected);
}

static void send_block(void) {
	void *block;
	peer_check(iox_pub_loan_chunk(publisher, &block, size) == AllocationResult_SUCCESS, "iox_pub_loan_chunk");
	peer_touch(block, size);
	iox_pub_publish_chunk(publisher, block);
}

static void take_block(iox_sub_t subscriber) {
	const void *block;
	enum iox_ChunkReceiveResult result;
	while ((result = iox_sub_take_chunk(subscriber, &block)) == ChunkReceiveResult_NO_CHUNK_AVAILABLE) {}
	peer_check(result == ChunkReceiveResult_SUCCESS, "iox_sub_take_chunk");
	const volatile char *bytes = block;
	peer_check(bytes[0] == 1 && bytes[size - 1] == 1, "the block's ends");
	iox_sub_release_chunk(subscriber, block);
}

static void receive_block(void) {
	for (int i = 0; i < subscriber_count; i++) {
		take_block(subscribers[i]);
	}
}

static void trips(int side, long n) {
	if (!publisher) {
		join(side);
	}
	for (; n > 0; n--) {
		if (side == 0) {
			send_block();
			receive_block();
		} else {
			receive_block();
			send_block();
		}
	}
}

int main(int argc, char **argv) {
	size = peer_argument(argc, argv, 3);
	subscriber_count = peer_argument(argc, argv, 4);
	peer_check(subscriber_count <= MAX_SUBSCRIBERS, "too many subscribers");
	connected = peer_barrier(2);
	peer_time_processes(argc, argv, 100, trips);
	return 0;
}
