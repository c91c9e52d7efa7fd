//go:build cgo

package qp

/*
#include "abi.h"

static struct mca_cq *create_cq(void *f, struct mca_pd *pd, int entries) {
	return ((struct mca_cq *(*)(void *, int, void *, void *, int))f)(pd->context, entries, NULL, NULL, 0);
}

static struct mca_qp *create_qp(void *f, struct mca_pd *pd, struct mca_qp_init_attr *attr) {
	return ((struct mca_qp *(*)(void *, void *))f)(pd, attr);
}

static int modify_qp(void *f, struct mca_qp *qp, struct mca_qp_attr *attr, int mask) {
	return ((int (*)(void *, void *, int))f)(qp, attr, mask);
}

static int query_gid(void *f, struct mca_pd *pd, uint8_t port, int index, uint64_t *gid) {
	return ((int (*)(void *, uint8_t, int, void *))f)(pd->context, port, index, gid);
}

static int destroy(void *f, void *object) { return ((int (*)(void *))f)(object); }
*/
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"syscall"
	"unsafe"

	"github.com/mcapool/mcapool/internal/verbs"
	"github.com/mcapool/mcapool/mpool"
)

var ibv struct {
	createCQ, destroyCQ, createQP, modifyQP, destroyQP, queryGID, statusText unsafe.Pointer
}

var load = sync.OnceValue(func() error {
	return cmp.Or(verbs.Load(), verbs.Resolve(map[string]*unsafe.Pointer{
		"ibv_create_cq":     &ibv.createCQ,
		"ibv_destroy_cq":    &ibv.destroyCQ,
		"ibv_create_qp":     &ibv.createQP,
		"ibv_modify_qp":     &ibv.modifyQP,
		"ibv_destroy_qp":    &ibv.destroyQP,
		"ibv_query_gid":     &ibv.queryGID,
		"ibv_wc_status_str": &ibv.statusText,
	}))
})

// A Link is two connected queue pairs. The near one starts every operation.
// It is for one goroutine, and is of no further use once an operation has failed.
type Link struct{ near, far end }

type end struct {
	cq       *C.struct_mca_cq
	qp       *C.struct_mca_qp
	port     verbs.Port
	gid      [2]C.uint64_t
	gidIndex int
}

// Connect links two protection domains, which may be the same one. A device
// whose queue pairs it cannot connect, as EFA and iWARP, is [errors.ErrUnsupported].
func Connect(near, far unsafe.Pointer) (*Link, error) {
	if err := load(); err != nil {
		return nil, err
	}
	l := &Link{}
	err := cmp.Or(l.near.create(near), l.far.create(far))
	if err == nil {
		err = cmp.Or(l.near.connect(&l.far), l.far.connect(&l.near))
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// Close destroys the queue pairs, after which they touch no memory.
func (l *Link) Close() error { return errors.Join(l.near.destroy(), l.far.destroy()) }

func (e *end) create(domain unsafe.Pointer) (err error) {
	pd := (*C.struct_mca_pd)(domain)
	device := verbs.Domain{Pointer: domain}.Device()
	if device.IWARP {
		return fmt.Errorf("%w: %s is an iWARP device, whose queue pairs only librdmacm connects", errors.ErrUnsupported, device.Name)
	}
	if e.port, err = (verbs.Domain{Pointer: domain}).ActivePort(); err != nil {
		return err
	}
	e.chooseGID(pd)
	cq, errno := C.create_cq(ibv.createCQ, pd, 2)
	if cq == nil {
		return failed("ibv_create_cq", errno)
	}
	e.cq = cq
	qp, errno := C.create_qp(ibv.createQP, pd, &C.struct_mca_qp_init_attr{
		send_cq: cq, recv_cq: cq, qp_type: C.MCA_QPT_RC, sq_sig_all: 1,
		cap: C.struct_mca_qp_cap{max_send_wr: 1, max_recv_wr: 1, max_send_sge: 1, max_recv_sge: 1},
	})
	if qp == nil && errors.Is(errno, errors.ErrUnsupported) {
		return fmt.Errorf("%s has no reliable connected queue pairs: ibv_create_qp: %w", device.Name, errno)
	}
	if qp == nil {
		return failed("ibv_create_qp", errno)
	}
	e.qp = qp
	return nil
}

// chooseGID takes the last IPv4 address, since RoCE v2 is listed after v1, or
// else the first entry. The kernel fills the table from its start.
func (e *end) chooseGID(pd *C.struct_mca_pd) {
	const searched = 16
	for index := range min(e.port.GIDs, searched) {
		var gid [2]C.uint64_t
		if C.query_gid(ibv.queryGID, pd, C.uint8_t(e.port.Number), C.int(index), &gid[0]) != 0 {
			continue
		}
		if index == 0 || netip.AddrFrom16(*(*[16]byte)(unsafe.Pointer(&gid))).Is4In6() {
			e.gid, e.gidIndex = gid, index
		}
	}
}

func (e *end) connect(peer *end) error {
	const (
		ackTimeout    = 18 // 4.096 µs × 2^18, about a second
		notReadyPause = 12 // 0.64 ms
		retries       = 6
	)
	attr := C.struct_mca_qp_attr{
		port_num: C.uint8_t(e.port.Number),
		// The queue pair allows both, so that only the keys decide.
		qp_access_flags: C.MCA_ACCESS_REMOTE_READ | C.MCA_ACCESS_REMOTE_WRITE,
		path_mtu:        C.int(min(e.port.MTU, peer.port.MTU)),
		dest_qp_num:     peer.qp.qp_num,
		ah_attr:         C.struct_mca_ah_attr{dlid: C.uint16_t(peer.port.LID), port_num: C.uint8_t(e.port.Number)},
		max_rd_atomic:   1, max_dest_rd_atomic: 1,
		timeout: ackTimeout, min_rnr_timer: notReadyPause, retry_cnt: retries, rnr_retry: retries,
	}
	if e.port.NeedsGRH {
		attr.ah_attr.is_global = 1
		attr.ah_attr.grh = C.struct_mca_global_route{dgid: peer.gid, sgid_index: C.uint8_t(e.gidIndex), hop_limit: 1}
	}
	for _, step := range []struct {
		name        string
		state, mask C.int
	}{
		{"INIT", C.MCA_QPS_INIT, C.MCA_QP_PKEY_INDEX | C.MCA_QP_PORT | C.MCA_QP_ACCESS_FLAGS},
		{"RTR", C.MCA_QPS_RTR, C.MCA_QP_AV | C.MCA_QP_PATH_MTU | C.MCA_QP_DEST_QPN | C.MCA_QP_RQ_PSN | C.MCA_QP_MAX_DEST_RD_ATOMIC | C.MCA_QP_MIN_RNR_TIMER},
		{"RTS", C.MCA_QPS_RTS, C.MCA_QP_TIMEOUT | C.MCA_QP_RETRY_CNT | C.MCA_QP_RNR_RETRY | C.MCA_QP_SQ_PSN | C.MCA_QP_MAX_QP_RD_ATOMIC},
	} {
		attr.qp_state = step.state
		if status := C.modify_qp(ibv.modifyQP, e.qp, &attr, C.MCA_QP_STATE|step.mask); status != 0 {
			return failed("ibv_modify_qp to "+step.name, syscall.Errno(status))
		}
	}
	return nil
}

func (e *end) destroy() error {
	if e.qp != nil {
		if status := C.destroy(ibv.destroyQP, unsafe.Pointer(e.qp)); status != 0 {
			return failed("ibv_destroy_qp", syscall.Errno(status))
		}
		e.qp = nil
	}
	if e.cq != nil {
		if status := C.destroy(ibv.destroyCQ, unsafe.Pointer(e.cq)); status != 0 {
			return failed("ibv_destroy_cq", syscall.Errno(status))
		}
		e.cq = nil
	}
	return nil
}

func failed(call string, errno error) error {
	return fmt.Errorf("%w: %s: %w", mpool.ErrUnavailable, call, cmp.Or(errno, error(syscall.EIO)))
}
