package stream

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"unsafe"

	"github.com/mcapool/mcapool/internal/verbs/qp"
	"github.com/mcapool/mcapool/mpool"
)

// rdmaTarget hashes a buffer that only the device writes to.
type rdmaTarget struct {
	pool   mpool.Mpool
	link   *qp.Link
	target mpool.Buffer
	key    mpool.Registration
	hash   hash.Hash
}

// StartRDMA returns a consumer that each chunk reaches by RDMA WRITE. Pd is the
// pool's protection domain. A device that cannot do that is errors.ErrUnsupported.
func StartRDMA(pool mpool.Mpool, pd unsafe.Pointer) (_ Consumer, err error) {
	r := &rdmaTarget{pool: pool, hash: sha256.New()}
	if r.target, err = pool.Alloc(chunkSize(pool), 0); err != nil {
		return nil, fmt.Errorf("allocating the target buffer: %w", err)
	}
	// This opens one buffer to remote writes, whatever rights the pool has.
	if r.key, err = pool.Register(r.target.Bytes(), mpool.RemoteWrite); err != nil {
		return nil, errors.Join(err, pool.Free(r.target))
	}
	if r.link, err = qp.Connect(pd, pd); err != nil {
		return nil, errors.Join(err, pool.Deregister(r.key), pool.Free(r.target))
	}
	return r, nil
}

func (r *rdmaTarget) send(_ context.Context, b mpool.Buffer, n int) error {
	source, _ := b.Registration()
	err := r.link.Write(source, r.key)
	if err == nil {
		r.hash.Write(r.target.Bytes()[:n])
	}
	return errors.Join(err, r.pool.Free(b))
}

func (r *rdmaTarget) finish(context.Context) (Digest, error) {
	return Digest(r.hash.Sum(nil)), errors.Join(r.link.Close(), r.pool.Deregister(r.key), r.pool.Free(r.target))
}
