// A libibverbs for the faults and the kinds of device that Soft-RoCE cannot show.
// It pins nothing and moves no data.
//
// A call fails with the errno in the variable FAIL_<its name>, and every call with
// EIO if FAIL_removed is set. A region's lkey is its access flags.
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>

#undef ibv_query_port
#undef ibv_reg_mr

static struct ibv_device devices[] = {
	{.name = "efa0", .dev_name = "uverbs0", .transport_type = IBV_TRANSPORT_UNSPECIFIED},
	{.name = "grh0", .dev_name = "uverbs1"},
	{.name = "ib0", .dev_name = "uverbs2"},
	{.name = "iwarp0", .dev_name = "uverbs3", .transport_type = IBV_TRANSPORT_IWARP},
};
static struct ibv_device *list[] = {devices, devices + 1, devices + 2, devices + 3, NULL};
static const union ibv_gid port_gid = {.raw = {0xfe, 0x80, [15] = 1}};

static int fault(const char *variable) {
	const char *value = getenv(variable);
	return errno = getenv("FAIL_removed") ? EIO : value ? atoi(value) : 0;
}

static int is(struct ibv_context *context, const char *name) { return !strcmp(context->device->name, name); }

static void *refuse(int reason) {
	errno = reason;
	return NULL;
}

static void *copy(const void *object, size_t size) { return memcpy(malloc(size), object, size); }
#define NEW(type, ...) copy(&(struct type){__VA_ARGS__}, sizeof(struct type))

static int destroy(void *object, const char *variable) {
	int status = fault(variable);
	if (!status)
		free(object);
	return status;
}

struct ibv_device **ibv_get_device_list(int *count) {
	*count = sizeof devices / sizeof *devices;
	return list;
}

void ibv_free_device_list(struct ibv_device **unused) {}

struct ibv_context *ibv_open_device(struct ibv_device *device) {
	return fault("FAIL_ibv_open_device") ? NULL : NEW(ibv_context, .device = device);
}

int ibv_close_device(struct ibv_context *context) {
	free(context);
	return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr) {
	*attr = (struct ibv_device_attr){.max_mr = 1234, .max_mr_size = 64 << 20};
	return fault("FAIL_ibv_query_device");
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *compat) {
	struct ibv_port_attr *attr = (void *)compat;
	attr->state = IBV_PORT_ACTIVE;
	attr->gid_tbl_len = 1;
	attr->link_layer = IBV_LINK_LAYER_INFINIBAND;
	attr->flags = is(context, "grh0") ? IBV_QPF_GRH_REQUIRED : 0;
	return port == 1 ? 0 : EINVAL;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid) {
	*gid = port_gid;
	return 0;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) {
	return fault("FAIL_ibv_alloc_pd") ? NULL : NEW(ibv_pd, .context = context);
}

int ibv_dealloc_pd(struct ibv_pd *pd) { return destroy(pd, "FAIL_ibv_dealloc_pd"); }

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned access) {
	// The first generation of EFA has no remote rights.
	if (is(pd->context, "efa0") && access & ~(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_OPTIONAL_RANGE))
		return refuse(EOPNOTSUPP);
	if (iova != (uintptr_t)addr)
		return refuse(EINVAL);
	return fault("FAIL_ibv_reg_mr") ? NULL : NEW(ibv_mr, .context = pd->context, .pd = pd, .lkey = access);
}

// An old kernel refuses the optional flags, which only ibv_reg_mr_iova2 is sure to hide from it.
struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access) {
	return access & IBV_ACCESS_OPTIONAL_RANGE ? refuse(EINVAL) : ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

int ibv_dereg_mr(struct ibv_mr *mr) { return destroy(mr, "FAIL_ibv_dereg_mr"); }

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries, void *user, struct ibv_comp_channel *channel, int vector) {
	return NEW(ibv_cq, .context = context);
}

int ibv_destroy_cq(struct ibv_cq *cq) { return destroy(cq, "FAIL_ibv_destroy_cq"); }

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr) {
	return is(pd->context, "efa0") && attr->qp_type != IBV_QPT_UD ? refuse(EOPNOTSUPP) : NEW(ibv_qp, .context = pd->context);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask) {
	int routed = attr->ah_attr.is_global && !memcmp(&attr->ah_attr.grh.dgid, &port_gid, sizeof port_gid);
	return mask & IBV_QP_AV && (is(qp->context, "iwarp0") || (is(qp->context, "grh0") && !routed)) ? EINVAL : 0;
}

int ibv_destroy_qp(struct ibv_qp *qp) { return destroy(qp, "FAIL_ibv_destroy_qp"); }

const char *ibv_wc_status_str(enum ibv_wc_status status) { return "fake"; }
