package stream

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
)

// Serve is the work of the process that [StartProcess] starts. It fails when the queues
// end, so the consumer does not outlive a producer that is killed.
func Serve(ctx context.Context, pool mpool.Mpool, name string) (err error) {
	chunks, err := queue.OpenReceiver(pool, name+chunksSuffix, queue.Options{AttachOnly: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, chunks.Close()) }()
	digests, err := queue.OpenSender(pool, name+digestSuffix, queue.Options{AttachOnly: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, digests.Close()) }()
	for sum := sha256.New(); ; {
		m, err := chunks.Receive(ctx)
		if err != nil {
			return err
		}
		if m.Buffer == (mpool.Buffer{}) {
			return errors.Join(digests.Send(ctx, mpool.Buffer{}, sum.Sum(nil)), m.Ack())
		}
		if err = hashChunk(sum, m); err == nil {
			err = m.Ack()
		}
		if err != nil {
			return errors.Join(err, pool.Free(m.Buffer))
		}
	}
}

func hashChunk(sum hash.Hash, m queue.Message) error {
	data := m.Buffer.Bytes()
	n, read := binary.Uvarint(m.Header)
	if read <= 0 || n > uint64(len(data)) {
		return fmt.Errorf("%w: the header %x is not the length of a chunk in a buffer of %d bytes", mpool.ErrInvalid, m.Header, len(data))
	}
	sum.Write(data[:n])
	return nil
}
