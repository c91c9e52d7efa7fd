package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/mcapool/mcapool/mpool"
)

// recordSize is what each handle is padded to, so that a consumer can read exactly
// one. Any pipe takes so short a write whole or not at all.
const recordSize = 512

// produce writes the handles of new frames to standard output until it is killed.
func produce(pool mpool.Mpool, life uint32) error {
	for id := (frameID{life: life}); ; id.number++ {
		frame, err := mpool.AllocContext(context.Background(), pool, frameSize, 0) // waits for room
		if err != nil {
			return err
		}
		draw(frame.Bytes(), id)
		if err := send(os.Stdout, pool, frame); err != nil {
			return err
		}
	}
}

func send(queue io.Writer, pool mpool.Mpool, frame mpool.Buffer) error {
	handle, err := mpool.Transfer(pool, frame)
	if err != nil {
		return errors.Join(err, pool.Free(frame))
	}
	_, err = fmt.Fprintf(queue, "%*s", recordSize, handle)
	return err
}
