/* The child of a Go program, which answers one message. */
#include "check.h"

int main(void) {
	mcapool_pool pool, again;
	OK(mcapool_inherit(&pool));
	FAILS(mcapool_inherit(&again), UNAVAILABLE, "");
	mcapool_message m = receive_text(RECEIVER(pool, "requests", 0), "ping", 1);
	send_text(pool, sender_to(pool, "answers"), "pong");
	OK(mcapool_ack(&m));
	OK(mcapool_finalize(pool));
	return 0;
}
