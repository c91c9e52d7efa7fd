package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
)

const (
	frameCount = 300
	frameSize  = 256 << 10
)

// produce sends each frame with its number as the header. The last ones wait in the queue after it has left.
func produce(ctx context.Context, pool mpool.Mpool) error {
	frames, err := queue.OpenSender(pool, "frames", queue.Options{})
	if err != nil {
		return err
	}
	for number := range frameCount {
		frame, err := frames.Alloc(ctx, frameSize) // waits while the consumers are behind
		if err != nil {
			return err
		}
		draw(frame.Bytes(), number)
		if err := frames.Send(ctx, frame, fmt.Append(nil, number)); err != nil {
			return errors.Join(err, pool.Free(frame))
		}
	}
	return nil
}

func draw(frame []byte, number int) {
	for i := range frame {
		frame[i] = byte(number >> (i % 9))
	}
}
