#include <mcapool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(mcapool_result result) {
	if (result != MCAPOOL_OK) {
		fprintf(stderr, "%s\n", mcapool_last_error());
		exit(1);
	}
}

int main(void) {
	const char *parameters[] = {"size=8MiB", NULL};
	mcapool_pool pool;
	check(mcapool_open("hello-c", parameters, &pool));

	mcapool_sender sender;
	mcapool_buffer buffer;
	check(mcapool_open_sender(pool, "jobs", NULL, 0, &sender));
	check(mcapool_sender_alloc(sender, sizeof "hello", MCAPOOL_FOREVER, &buffer));
	strcpy(buffer.data, "hello");
	check(mcapool_send(sender, &buffer, NULL, 0, MCAPOOL_FOREVER));

	/* This half could be another process, in C, Go or Python. */
	mcapool_receiver receiver;
	mcapool_message message;
	check(mcapool_open_receiver(pool, "jobs", NULL, 0, &receiver));
	check(mcapool_receive(receiver, 1000, &message));
	puts(message.buffer.data);
	check(mcapool_ack(&message));

	check(mcapool_finalize(pool));
	return 0;
}
