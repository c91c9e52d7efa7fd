// The part of the libibverbs ABI that registration needs, so that building takes
// no RDMA headers. testdata/layout.c checks it against <infiniband/verbs.h>.
//
// A struct that only the library allocates stops after the last field in use.
#ifndef MCA_VERBS_ABI_H
#define MCA_VERBS_ABI_H

#include <stddef.h>
#include <stdint.h>

enum {
	MCA_ACCESS_LOCAL_WRITE = 1,
	MCA_ACCESS_REMOTE_WRITE = 2,
	MCA_ACCESS_REMOTE_READ = 4,
	MCA_ACCESS_REMOTE_ATOMIC = 8,
	MCA_ACCESS_RELAXED_ORDERING = 1 << 20,
	MCA_TRANSPORT_IWARP = 1,
	MCA_QPF_GRH_REQUIRED = 1,
	MCA_PORT_ACTIVE = 4,
	MCA_LINK_LAYER_ETHERNET = 2,
};

struct mca_device {
	void *ops[2];
	int node_type, transport_type;
	char name[64], dev_name[64], dev_path[256], ibdev_path[256];
};

// Posting and polling are inline functions in the header, which call these.
struct mca_context_ops {
	void *before_poll[11];
	int (*poll_cq)(void *cq, int entries, void *wc);
	void *before_post[13];
	int (*post_send)(void *qp, void *wr, void **bad);
	int (*post_recv)(void *qp, void *wr, void **bad);
};

struct mca_context {
	struct mca_device *device;
	struct mca_context_ops ops;
};

struct mca_pd {
	struct mca_context *context;
};

struct mca_mr {
	struct mca_context *context;
	struct mca_pd *pd;
	void *addr;
	size_t length;
	uint32_t handle, lkey, rkey;
};

struct mca_port_attr {
	int state, max_mtu, active_mtu, gid_tbl_len;
	uint32_t unused_words[4];
	uint16_t pkey_tbl_len, lid, sm_lid;
	uint8_t unused_bytes[8], link_layer, flags;
	uint8_t later_fields[64];
};

struct mca_device_attr {
	uint64_t identity[10], max_mr_size;
	uint32_t unused_words[12];
	int max_mr;
	uint8_t later_fields[92];
};

#endif
