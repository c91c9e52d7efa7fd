package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/mcapool/mcapool/mpool"
)

// workTime stands for encoding a frame. It makes the consumers the slower side.
const workTime = 2 * time.Millisecond

// consume takes handles from standard input until it ends, and reports each frame
// on standard output.
func consume(pool mpool.Mpool, life uint32) error {
	for {
		frame, err := receive(os.Stdin, pool)
		switch {
		case errors.Is(err, mpool.ErrStale):
			continue // it waited for longer than sm.transit_ttl: a dropped frame
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		time.Sleep(workTime)
		id, intact := verify(frame.Bytes())
		_, err = fmt.Println(life, id.life, id.number, intact)
		if err := errors.Join(err, pool.Free(frame)); err != nil {
			return err
		}
	}
}

// receive reads no further than one handle. A bufio.Reader would take the other
// consumers' handles, and lose them all in a crash.
func receive(queue io.Reader, pool mpool.Mpool) (mpool.Buffer, error) {
	var record [recordSize]byte
	if _, err := io.ReadFull(queue, record[:]); err != nil {
		return mpool.Buffer{}, err
	}
	handle, err := mpool.ParseHandle(string(record[:]))
	if err != nil {
		return mpool.Buffer{}, err
	}
	return mpool.Import(pool, handle)
}
