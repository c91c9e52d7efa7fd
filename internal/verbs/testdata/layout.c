// Compiles only if the hand-written ABI agrees with the installed headers.
#include <infiniband/verbs.h>

#include "../qp/abi.h"

#define WIDTH(type, field) sizeof(((struct type *)0)->field)
#define FIELD_AS(type, ours, theirs) \
	_Static_assert(offsetof(struct mca_##type, ours) == offsetof(struct ibv_##type, theirs) && \
		WIDTH(mca_##type, ours) == WIDTH(ibv_##type, theirs), #type "." #ours)
#define FIELD(type, field) FIELD_AS(type, field, field)
#define SIZE(type) _Static_assert(sizeof(struct mca_##type) == sizeof(struct ibv_##type), #type)
#define VALUE(name) _Static_assert((int)MCA_##name == (int)IBV_##name, #name)

FIELD(device, transport_type);
FIELD(device, name);
FIELD(device, dev_name);
FIELD(device, ibdev_path);
FIELD(context, device);
FIELD(context, ops.poll_cq);
FIELD(context, ops.post_send);
FIELD(context, ops.post_recv);
FIELD(pd, context);
FIELD(mr, pd);
FIELD(mr, lkey);
FIELD(mr, rkey);
FIELD(port_attr, state);
FIELD(port_attr, active_mtu);
FIELD(port_attr, gid_tbl_len);
FIELD(port_attr, lid);
FIELD(port_attr, link_layer);
FIELD(port_attr, flags);
FIELD(device_attr, max_mr_size);
FIELD(device_attr, max_mr);
FIELD(cq, context);
FIELD(qp, context);
FIELD(qp, qp_num);
FIELD(qp_cap, max_send_wr);
FIELD(qp_cap, max_recv_wr);
FIELD(qp_cap, max_send_sge);
FIELD(qp_cap, max_recv_sge);
FIELD(qp_init_attr, send_cq);
FIELD(qp_init_attr, recv_cq);
FIELD(qp_init_attr, cap);
FIELD(qp_init_attr, qp_type);
FIELD(qp_init_attr, sq_sig_all);
FIELD(global_route, dgid);
FIELD(global_route, sgid_index);
FIELD(global_route, hop_limit);
FIELD(ah_attr, grh);
FIELD(ah_attr, dlid);
FIELD(ah_attr, is_global);
FIELD(ah_attr, port_num);
FIELD(qp_attr, qp_state);
FIELD(qp_attr, path_mtu);
FIELD(qp_attr, dest_qp_num);
FIELD(qp_attr, qp_access_flags);
FIELD(qp_attr, ah_attr);
FIELD(qp_attr, max_rd_atomic);
FIELD(qp_attr, max_dest_rd_atomic);
FIELD(qp_attr, min_rnr_timer);
FIELD(qp_attr, port_num);
FIELD(qp_attr, timeout);
FIELD(qp_attr, retry_cnt);
FIELD(qp_attr, rnr_retry);
FIELD(sge, addr);
FIELD(sge, length);
FIELD(sge, lkey);
FIELD(send_wr, sg_list);
FIELD(send_wr, num_sge);
FIELD(send_wr, opcode);
FIELD(recv_wr, sg_list);
FIELD(recv_wr, num_sge);
FIELD(wc, status);
FIELD_AS(send_wr, remote_addr, wr.rdma.remote_addr);
FIELD_AS(send_wr, rkey, wr.rdma.rkey);

// What we allocate, the library may read or write to its end.
SIZE(device_attr);
SIZE(qp_init_attr);
SIZE(qp_attr);
SIZE(sge);
SIZE(send_wr);
SIZE(recv_wr);
SIZE(wc);
_Static_assert(sizeof(struct mca_port_attr) >= sizeof(struct ibv_port_attr), "port_attr");

VALUE(ACCESS_LOCAL_WRITE);
VALUE(ACCESS_REMOTE_WRITE);
VALUE(ACCESS_REMOTE_READ);
VALUE(ACCESS_REMOTE_ATOMIC);
VALUE(ACCESS_RELAXED_ORDERING);
VALUE(TRANSPORT_IWARP);
VALUE(QPF_GRH_REQUIRED);
VALUE(PORT_ACTIVE);
VALUE(LINK_LAYER_ETHERNET);
VALUE(QPT_RC);
VALUE(QPS_INIT);
VALUE(QPS_RTR);
VALUE(QPS_RTS);
VALUE(WR_RDMA_WRITE);
VALUE(WR_SEND);
VALUE(WR_RDMA_READ);
VALUE(QP_STATE);
VALUE(QP_ACCESS_FLAGS);
VALUE(QP_PKEY_INDEX);
VALUE(QP_PORT);
VALUE(QP_AV);
VALUE(QP_PATH_MTU);
VALUE(QP_TIMEOUT);
VALUE(QP_RETRY_CNT);
VALUE(QP_RNR_RETRY);
VALUE(QP_RQ_PSN);
VALUE(QP_MAX_QP_RD_ATOMIC);
VALUE(QP_MIN_RNR_TIMER);
VALUE(QP_SQ_PSN);
VALUE(QP_MAX_DEST_RD_ATOMIC);
VALUE(QP_DEST_QPN);
