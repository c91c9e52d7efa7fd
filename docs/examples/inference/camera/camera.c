/* Sends up to 100 frames a second to the topic "frames", and prints the time of each. */
#define _POSIX_C_SOURCE 200809L
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <mcapool.h>

enum { FRAME_SIZE = 640 * 480 };

static void check(mcapool_result result)
{
	if (result != MCAPOOL_OK) {
		fprintf(stderr, "camera: %s\n", mcapool_last_error());
		exit(1); /* the other peers recover what this one held */
	}
}

/* Stands for a driver: it waits for a frame, fills it in and returns its time. */
static uint64_t capture(uint64_t *pixels)
{
	struct timespec now;
	nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
	clock_gettime(CLOCK_MONOTONIC, &now);
	uint64_t nanoseconds = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
	for (size_t i = 0; i < FRAME_SIZE / sizeof *pixels; i++)
		pixels[i] = nanoseconds + i;
	return nanoseconds;
}

int main(void)
{
	mcapool_pool pool;
	check(mcapool_open_config("pools.yaml", NULL, &pool));

	/* A topic keeps nothing for a queue that does not exist yet, so make the recorder's first. */
	mcapool_sender recorder, frames;
	mcapool_queue_options options = {.topic = "frames"};
	check(mcapool_open_sender(pool, "recorder", &options, sizeof options, &recorder));
	check(mcapool_sender_close(recorder));
	check(mcapool_open_topic(pool, "frames", &frames));

	for (;;) {
		mcapool_buffer frame;
		char header[32];
		check(mcapool_sender_alloc(frames, FRAME_SIZE, MCAPOOL_FOREVER, &frame));
		snprintf(header, sizeof header, "%" PRIu64, capture(frame.data));
		check(mcapool_send(frames, &frame, header, strlen(header), MCAPOOL_FOREVER));
		puts(header);
		fflush(stdout);
	}
}
