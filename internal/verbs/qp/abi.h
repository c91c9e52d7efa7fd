// The part of the libibverbs ABI that queue pairs need, on the terms of ../abi.h.
#ifndef MCA_QP_ABI_H
#define MCA_QP_ABI_H

#include "../abi.h"

enum {
	MCA_QPT_RC = 2,
	MCA_QPS_INIT = 1,
	MCA_QPS_RTR = 2,
	MCA_QPS_RTS = 3,
	MCA_WR_RDMA_WRITE = 0,
	MCA_WR_SEND = 2,
	MCA_WR_RDMA_READ = 4,

	MCA_QP_STATE = 1 << 0,
	MCA_QP_ACCESS_FLAGS = 1 << 3,
	MCA_QP_PKEY_INDEX = 1 << 4,
	MCA_QP_PORT = 1 << 5,
	MCA_QP_AV = 1 << 7,
	MCA_QP_PATH_MTU = 1 << 8,
	MCA_QP_TIMEOUT = 1 << 9,
	MCA_QP_RETRY_CNT = 1 << 10,
	MCA_QP_RNR_RETRY = 1 << 11,
	MCA_QP_RQ_PSN = 1 << 12,
	MCA_QP_MAX_QP_RD_ATOMIC = 1 << 13,
	MCA_QP_MIN_RNR_TIMER = 1 << 15,
	MCA_QP_SQ_PSN = 1 << 16,
	MCA_QP_MAX_DEST_RD_ATOMIC = 1 << 17,
	MCA_QP_DEST_QPN = 1 << 20,
};

struct mca_cq {
	struct mca_context *context;
};

struct mca_qp {
	struct mca_context *context;
	void *qp_context, *pd, *send_cq, *recv_cq, *srq;
	uint32_t handle, qp_num;
};

struct mca_qp_cap {
	uint32_t max_send_wr, max_recv_wr, max_send_sge, max_recv_sge, max_inline_data;
};

struct mca_qp_init_attr {
	void *qp_context;
	struct mca_cq *send_cq, *recv_cq;
	void *srq;
	struct mca_qp_cap cap;
	int qp_type, sq_sig_all;
};

struct mca_global_route {
	uint64_t dgid[2];
	uint32_t flow_label;
	uint8_t sgid_index, hop_limit, traffic_class;
};

struct mca_ah_attr {
	struct mca_global_route grh;
	uint16_t dlid;
	uint8_t sl, src_path_bits, static_rate, is_global, port_num;
};

struct mca_qp_attr {
	int qp_state, cur_qp_state, path_mtu, path_mig_state;
	uint32_t qkey, rq_psn, sq_psn, dest_qp_num, qp_access_flags;
	struct mca_qp_cap cap;
	struct mca_ah_attr ah_attr, alt_ah_attr;
	uint16_t pkey_index, alt_pkey_index;
	uint8_t en_sqd_async_notify, sq_draining, max_rd_atomic, max_dest_rd_atomic, min_rnr_timer;
	uint8_t port_num, timeout, retry_cnt, rnr_retry, alt_port_num, alt_timeout;
	uint32_t rate_limit;
};

struct mca_sge {
	uint64_t addr;
	uint32_t length, lkey;
};

struct mca_send_wr {
	uint64_t wr_id;
	void *next;
	struct mca_sge *sg_list;
	int num_sge, opcode;
	uint32_t send_flags, imm_data;
	uint64_t remote_addr;
	uint32_t rkey;
	uint8_t other_operations[76];
};

struct mca_recv_wr {
	uint64_t wr_id;
	void *next;
	struct mca_sge *sg_list;
	int num_sge;
};

struct mca_wc {
	uint64_t wr_id;
	int status;
	uint8_t details[36];
};

#endif
