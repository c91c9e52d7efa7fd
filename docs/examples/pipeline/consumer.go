package main

import (
	"context"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
)

// consume sends the number and the checksum of each frame, until it is killed.
func consume(ctx context.Context, pool mpool.Mpool) error {
	frames, err := queue.OpenReceiver(pool, "frames", queue.Options{})
	if err != nil {
		return err
	}
	sums, err := queue.OpenSender(pool, "sums", queue.Options{})
	if err != nil {
		return err
	}
	for {
		m, err := frames.Receive(ctx)
		if err != nil {
			return err
		}
		time.Sleep(2 * time.Millisecond) // stands for real work
		result := fmt.Appendf(nil, "%s %d", m.Header, crc32.ChecksumIEEE(m.Buffer.Bytes()))
		if err := sums.Send(ctx, mpool.Buffer{}, result); err != nil {
			return err
		}
		if err := m.Ack(); err != nil { // last, so that a death repeats the frame and does not lose it
			return err
		}
	}
}
