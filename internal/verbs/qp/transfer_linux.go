//go:build cgo

package qp

/*
#include "abi.h"

static int post_send(struct mca_qp *qp, int opcode, struct mca_sge local, uint64_t remote_addr, uint32_t rkey) {
	struct mca_send_wr wr = {.sg_list = &local, .num_sge = 1, .opcode = opcode, .remote_addr = remote_addr, .rkey = rkey};
	void *bad;
	return qp->context->ops.post_send(qp, &wr, &bad);
}

static int post_recv(struct mca_qp *qp, struct mca_sge local) {
	struct mca_recv_wr wr = {.sg_list = &local, .num_sge = 1};
	void *bad;
	return qp->context->ops.post_recv(qp, &wr, &bad);
}

static int poll_cq(struct mca_cq *cq, struct mca_wc *wc) { return cq->context->ops.poll_cq(cq, 1, wc); }
static const char *status_text(void *f, int status) { return ((const char *(*)(int))f)(status); }
*/
import "C"

import (
	"errors"
	"fmt"
	"math"
	"syscall"
	"time"

	"github.com/mcapool/mcapool/mpool"
)

// Write copies near to the start of far by RDMA WRITE.
func (l *Link) Write(near, far mpool.Registration) error {
	return l.do("RDMA WRITE", C.MCA_WR_RDMA_WRITE, near, far)
}

// Read fills near from the start of far by RDMA READ.
func (l *Link) Read(near, far mpool.Registration) error {
	return l.do("RDMA READ", C.MCA_WR_RDMA_READ, near, far)
}

// Send copies near to the start of far by SEND, which needs no remote rights.
func (l *Link) Send(near, far mpool.Registration) error {
	return l.do("SEND", C.MCA_WR_SEND, near, far)
}

// do closes the link after a failure, or a late retry could reach memory that
// the caller has freed.
func (l *Link) do(name string, opcode C.int, near, far mpool.Registration) error {
	if l.near.qp == nil || l.far.qp == nil {
		return fmt.Errorf("%w: %s on a link that has failed or is closed", mpool.ErrInvalid, name)
	}
	if near.Len() > far.Len() || far.Len() > math.MaxInt32 {
		return fmt.Errorf("%w: %s of %d bytes with %d at the far end, which must hold them and be under 2 GiB",
			mpool.ErrInvalid, name, near.Len(), far.Len())
	}
	if err := l.exchange(opcode, near, far); err != nil {
		return errors.Join(fmt.Errorf("%s: %w", name, err), l.Close())
	}
	return nil
}

func (l *Link) exchange(opcode C.int, near, far mpool.Registration) error {
	if opcode == C.MCA_WR_SEND {
		if status := C.post_recv(l.far.qp, element(far)); status != 0 {
			return failed("ibv_post_recv", syscall.Errno(status))
		}
	}
	if status := C.post_send(l.near.qp, opcode, element(near), C.uint64_t(far.Addr()), C.uint32_t(far.RKey())); status != 0 {
		return failed("ibv_post_send", syscall.Errno(status))
	}
	if err := l.near.complete(); err != nil || opcode != C.MCA_WR_SEND {
		return err
	}
	return l.far.complete()
}

func element(r mpool.Registration) C.struct_mca_sge {
	return C.struct_mca_sge{addr: C.uint64_t(r.Addr()), length: C.uint32_t(r.Len()), lkey: C.uint32_t(r.LKey())}
}

// complete waits for one completion. It sleeps between polls, because a device
// in software needs the processor.
func (e *end) complete() error {
	const timeout, pause = 30 * time.Second, 20 * time.Microsecond
	var wc C.struct_mca_wc
	for start := time.Now(); time.Since(start) < timeout; time.Sleep(pause) {
		switch n := C.poll_cq(e.cq, &wc); {
		case n < 0:
			return failed("ibv_poll_cq", nil)
		case n > 0 && wc.status != 0:
			return fmt.Errorf("%w: the device answered: %s", mpool.ErrUnavailable, C.GoString(C.status_text(ibv.statusText, wc.status)))
		case n > 0:
			return nil
		}
	}
	return fmt.Errorf("%w: the device did not answer in %v", mpool.ErrUnavailable, timeout)
}
