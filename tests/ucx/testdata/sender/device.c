/* A device behind UCX's registration cache. Each registration is an io_uring with one
 * fixed buffer, which holds on to its pages as a NIC does. */
#include <errno.h>
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucm/api/ucm.h>
#include <ucs/memory/rcache.h>
#include <unistd.h>

struct region {
	ucs_rcache_region_t base;
	int ring;
	struct io_uring_params params;
};

static ucs_rcache_t *cache;
int device_pins;

static ucs_status_t pin(void *context, ucs_rcache_t *c, void *arg, ucs_rcache_region_t *base, uint16_t flags) {
	struct region *r = (struct region *)base;
	struct iovec pages = {(void *)base->super.start, base->super.end - base->super.start};
	r->params = (struct io_uring_params){0};
	r->ring = syscall(SYS_io_uring_setup, 1, &r->params);
	device_pins++;
	return syscall(SYS_io_uring_register, r->ring, IORING_REGISTER_BUFFERS, &pages, 1) ? UCS_ERR_IO_ERROR : UCS_OK;
}

static void unpin(void *context, ucs_rcache_t *c, ucs_rcache_region_t *base) {
	int ring = ((struct region *)base)->ring;
	syscall(SYS_io_uring_register, ring, IORING_UNREGISTER_BUFFERS, NULL, 0);
	close(ring);
}

static void describe(void *context, ucs_rcache_t *c, ucs_rcache_region_t *base, char *text, size_t max) { *text = '\0'; }

/* Returns 0, io_uring's errno, or UCX's status, which is negative. */
int device_open(void) {
	int ring = syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0});
	if (ring < 0)
		return errno;
	close(ring);
	static const ucs_rcache_ops_t ops = {pin, unpin, describe};
	const ucs_rcache_params_t params = {
		.region_struct_size = sizeof(struct region),
		.alignment = getpagesize(),
		.max_alignment = getpagesize(),
		.ucm_events = UCM_EVENT_VM_UNMAPPED,
		.ucm_event_priority = 1000,
		.ops = &ops,
		.flags = UCS_RCACHE_FLAG_NO_PFN_CHECK,
		.max_regions = -1UL,
		.max_size = SIZE_MAX,
		.max_unreleased = SIZE_MAX,
	};
	return ucs_rcache_create(&params, "device", NULL, &cache);
}

/* The mappings here are raw, so that the hooks see only what the pool does. */
static char *map(int ring, size_t size, off_t part) {
	return (char *)syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, ring, part);
}

/* Writes the pinned pages to the start of a file. Returns the count, or less than 0. */
int device_send(void *data, unsigned size, int file) {
	ucs_rcache_region_t *base;
	if (ucs_rcache_get(cache, data, size, PROT_READ | PROT_WRITE, NULL, &base) != UCS_OK)
		return -1;
	struct region *r = (struct region *)base;
	struct io_uring_params *p = &r->params;
	size_t length = p->sq_off.array + sizeof(unsigned);
	char *queues = map(r->ring, length, IORING_OFF_SQ_RING);
	struct io_uring_sqe *request = (struct io_uring_sqe *)map(r->ring, sizeof *request, IORING_OFF_SQES);
	*request = (struct io_uring_sqe){.opcode = IORING_OP_WRITE_FIXED, .fd = file, .addr = (uintptr_t)data, .len = size};
	__atomic_add_fetch((unsigned *)(queues + p->sq_off.tail), 1, __ATOMIC_RELEASE);

	unsigned *head = (unsigned *)(queues + p->cq_off.head), *tail = (unsigned *)(queues + p->cq_off.tail);
	while (__atomic_load_n(tail, __ATOMIC_ACQUIRE) == *head)
		syscall(SYS_io_uring_enter, r->ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0);
	int sent = ((struct io_uring_cqe *)(queues + p->cq_off.cqes))[(*head)++ % p->cq_entries].res;
	syscall(SYS_munmap, request, sizeof *request);
	syscall(SYS_munmap, queues, length);
	ucs_rcache_region_put(cache, base);
	return sent;
}
