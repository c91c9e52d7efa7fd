/* The mixed scenario's peer in C. Package mixed explains the board and the labels, and peer/main.go the arguments. */
#include "../../c/testdata/check.h"

#include <sys/mman.h>

enum { SEATS = 8, QUEUES = 4, TO_TOPIC = QUEUES, SHARED_NAMES = 12, QUOTA = 256 << 10, MAX_SENDS = 1 << 18 };
enum { ACCEPTED = 1, REFUSED };
enum { RECEIVED = 1, ACKNOWLEDGING, ACKNOWLEDGED };

static volatile struct {
	uint64_t calm, size, unused[6];
	struct {
		uint64_t acts, sends, heard, put_begun, put_done, unused[3];
	} seat[SEATS];
	struct {
		uint8_t route, outcome, delivery[QUEUES], unused[2];
	} sent[SEATS * MAX_SENDS];
} *board;

struct label {
	uint64_t tag;
	uint32_t size, id;
};

static int seat;
static mcapool_pool pool;
static mcapool_sender senders[TO_TOPIC + 1];
static mcapool_receiver receivers[QUEUES];
static mcapool_buffer kept;
static mcapool_header kept_header;

/* Each reports whether a call succeeded, and fails unless it did or has an excuse. */
#define UNLESS(call, excuses) unless(__LINE__, call, excuses)
#define EXCUSE(result) (1 << MCAPOOL_ERR_##result)
#define NO_ROOM (EXCUSE(NO_MEMORY) | EXCUSE(FULL) | EXCUSE(TIMED_OUT))
static int unless(int line, mcapool_result result, int excuses) {
	if (!(excuses >> result & 1)) {
		expect(__FILE__, line, result, MCAPOOL_OK, "");
	}
	return result == MCAPOOL_OK;
}

static unsigned below(unsigned n) { return random() % n; }
static int64_t any_timeout(void) { return below(64) == 0; }

static const char *name_of(int number) {
	static char name[16];
	snprintf(name, sizeof name, "%d", number);
	return name;
}
#define NAME(number) name_of(number), strlen(name_of(number))

static mcapool_header header_of(struct label l, uint32_t id) {
	mcapool_header h = {0};
	for (l.id = id; h.size <= l.tag % 16 * sizeof l; h.size += sizeof l) {
		memcpy(h.bytes + h.size, &l, sizeof l);
	}
	return h;
}

static struct label verify(mcapool_buffer b, const mcapool_header *h) {
	struct label l;
	memcpy(&l, h->bytes, sizeof l);
	mcapool_header want = header_of(l, l.id);
	CHECK(h->size == want.size && !memcmp(h->bytes, want.bytes, want.size) && b.size == l.size);
	size_t n = b.size < 8 ? b.size : 8;
	CHECK(n == 0 || (!memcmp(b.data, &l.tag, n) && !memcmp((char *)b.data + n, b.data, b.size - n)));
	return l;
}

/* Holds on to a buffer in place of the last. */
static void keep(mcapool_buffer b, struct label l) {
	verify(kept, &kept_header);
	OK(mcapool_free(&kept));
	kept = b, kept_header = header_of(l, 0);
}

static mcapool_sender sender(int route) {
	if (!senders[route].id && route == TO_TOPIC) {
		OK(mcapool_open_topic(pool, "events", &senders[route]));
	} else if (!senders[route].id) {
		senders[route] = sender_to(pool, name_of(route));
	}
	return senders[route];
}

/* Allocates from the sender of a route, or with -1 from the pool. */
static int fresh(int route, mcapool_buffer *b, struct label *l) {
	*l = (struct label){(uint64_t)random() << 33 ^ random(), below(1 << below(19)), 0};
	if (!UNLESS(route < 0 ? mcapool_alloc(pool, l->size, 0, any_timeout(), b) : mcapool_sender_alloc(sender(route), l->size, 0, b), NO_ROOM)) {
		return 0;
	}
	for (size_t at = 0; at < b->size; at += 8) {
		memcpy((char *)b->data + at, &l->tag, b->size - at < 8 ? b->size - at : 8);
	}
	return 1;
}

static int send(int route, mcapool_buffer *b, struct label l) {
	if (board->seat[seat].sends == MAX_SENDS) {
		return 0;
	}
	uint32_t id = seat * MAX_SENDS + board->seat[seat].sends++;
	mcapool_header h = header_of(l, id);
	board->sent[id].route = route;
	int sent = UNLESS(mcapool_send(sender(route), b, h.bytes, h.size, any_timeout()), EXCUSE(FULL) | EXCUSE(TIMED_OUT));
	board->sent[id].outcome = sent ? ACCEPTED : REFUSED;
	return sent;
}

static void put(int name, mcapool_buffer b, struct label l) {
	mcapool_header h = header_of(l, name);
	OK(mcapool_store_put(pool, NAME(name), &b, h.bytes, h.size));
}

static void receive(int q) {
	if (!receivers[q].id) {
		receivers[q] = RECEIVER(pool, name_of(q), .attach_only = 1);
	}
	mcapool_message m;
	if (!UNLESS(mcapool_receive(receivers[q], any_timeout(), &m), EXCUSE(EMPTY) | EXCUSE(TIMED_OUT))) {
		return;
	}
	struct label l = verify(m.buffer, &m.header);
	volatile uint8_t *stage = &board->sent[l.id].delivery[q];
	CHECK(*stage != ACKNOWLEDGED);
	*stage = RECEIVED;
	board->seat[seat].heard |= 1 << l.id / MAX_SENDS;
	switch (below(16)) {
	case 0:
		OK(mcapool_nack(&m));
		keep(m.buffer, l);
		return;
	case 1:
		put(below(SHARED_NAMES), m.buffer, l);
		break;
	case 2:
		send(below(TO_TOPIC + 1), &m.buffer, l);
	}
	*stage = ACKNOWLEDGING;
	OK(mcapool_ack(&m));
	*stage = ACKNOWLEDGED;
}

static void get(unsigned name, int or_load) {
	mcapool_buffer b;
	mcapool_header h;
	mcapool_load load = {0};
	struct label l;
	if (or_load ? !UNLESS(mcapool_store_get_or_load(pool, NAME(name), 1, &b, &h, &load), EXCUSE(TIMED_OUT))
	            : !UNLESS(mcapool_store_get(pool, NAME(name), &b, &h), EXCUSE(NOT_EXIST))) {
		return;
	}
	if (!load.id) {
		l = verify(b, &h);
		CHECK(l.id == name);
	} else if (fresh(-1, &b, &l)) {
		h = header_of(l, name);
		OK(mcapool_load_finish(load, &b, h.bytes, h.size));
	} else {
		OK(mcapool_load_abandon(load));
		return;
	}
	keep(b, l);
}

static void act(void) {
	unsigned action = below(100), name = below(SHARED_NAMES), route = below(TO_TOPIC + 1);
	mcapool_buffer b;
	struct label l;
	if (action < 20) {
		if (fresh(action < 2 ? (int)route : -1, &b, &l) && !send(route, &b, l)) {
			keep(b, l);
		}
	} else if (action < 72) {
		receive(below(QUEUES));
	} else if (action < 78) {
		if (fresh(-1, &b, &l)) {
			put(name, b, l);
			keep(b, l);
		}
	} else if (action < 81) {
		if (fresh(-1, &b, &l)) {
			board->seat[seat].put_begun = l.tag;
			put(SHARED_NAMES + seat, b, l);
			board->seat[seat].put_done = l.tag;
			keep(b, l);
		}
	} else if (action < 90) {
		get(name, action >= 86);
	} else if (action < 95) {
		UNLESS(mcapool_store_delete(pool, NAME(name)), EXCUSE(NOT_EXIST));
	} else {
		UNLESS(mcapool_resize(pool, board->size), EXCUSE(INVALID) | EXCUSE(UNAVAILABLE));
	}
	board->seat[seat].acts++;
}

int main(int argc, char **argv) {
	CHECK(argc == 4 && chdir(argv[1]) == 0);
	seat = atoi(argv[2]);
	srandom(strtoull(argv[3], NULL, 10));
	CHECK((board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, 3, 0)) != MAP_FAILED);
	kept_header = header_of((struct label){0}, 0);
	for (int calm = 0; !calm;) {
		OK(mcapool_open("mixed", (const char *[]){"dir=.", "create=false", "quota=256KiB", NULL}, &pool));
		for (int acts = below(1000); acts > 0 && !(calm = board->calm); acts--) {
			act();
		}
		keep((mcapool_buffer){0}, (struct label){0});
		if (calm) { /* only a quota that is back at zero grants all of itself */
			mcapool_buffer whole;
			OK(mcapool_alloc(pool, QUOTA, 0, MCAPOOL_FOREVER, &whole));
			OK(mcapool_free(&whole));
		}
		OK(mcapool_finalize(pool));
		memset(senders, 0, sizeof senders);
		memset(receivers, 0, sizeof receivers);
	}
}
