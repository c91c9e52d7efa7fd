/* mimalloc's resident size as sizes shift: mimalloc_footprint LIVE_BYTES PHASE_MS.
 * The steps are those of shiftSizes in footprint_linux_test.go. It times nothing,
 * and prints its figures as a JSON object. */
#include <mimalloc.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "peer.h"

struct block {
	char *mem;
	long size;
};

static long below(long n) {
	static uint64_t state = 1;
	state = state * 6364136223846793005u + 1442695040888963407u;
	return (long)((state >> 32) * (uint64_t)n >> 32);
}

static double status_bytes(const char *field) {
	FILE *status = fopen("/proc/self/status", "r");
	peer_check(status != NULL, "opening /proc/self/status");
	char line[256];
	double kib = 0;
	while (fgets(line, sizeof line, status)) {
		if (strncmp(line, field, strlen(field)) == 0) {
			kib = atof(line + strlen(field));
		}
	}
	fclose(status);
	peer_check(kib > 0, field);
	return kib * 1024;
}

int main(int argc, char **argv) {
	static const struct {
		const char *name;
		long mean;
	} phases[] = {{"small", 256}, {"large", 1 << 20}, {"back", 256}};
	const long target = peer_argument(argc, argv, 1), page = sysconf(_SC_PAGESIZE);
	const int64_t length = (int64_t)peer_argument(argc, argv, 2) * 1000000;

	struct block *blocks = mmap(NULL, target / 128 * sizeof *blocks, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	peer_check(blocks != MAP_FAILED, "mmap");
	long count = 0, live = 0;
	const double before = status_bytes("VmRSS:");

	printf("{");
	for (int p = 0; p < 3; p++) {
		for (int64_t began = peer_now(); peer_now() - began < length || live < target / 2;) {
			for (int step = 0; step < 64; step++) {
				long size = phases[p].mean / 2 + below(phases[p].mean);
				while (live + size > target) {
					struct block *victim = &blocks[below(count)];
					live -= victim->size;
					mi_free(victim->mem);
					*victim = blocks[--count];
				}
				char *mem = mi_malloc(size);
				peer_check(mem != NULL, "mi_malloc");
				for (long i = 0; i < size; i += page) {
					mem[i] = 1;
				}
				mem[size - 1] = 1;
				blocks[count++] = (struct block){mem, size};
				live += size;
			}
		}
		printf("\"%s/live\": %f, ", phases[p].name, (status_bytes("VmRSS:") - before) / live);
	}
	printf("\"peak/live\": %f}\n", (status_bytes("VmHWM:") - before) / target);
	return 0;
}
