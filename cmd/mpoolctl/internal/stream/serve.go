package stream

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/mcapool/mcapool/mpool"
)

// request is what the producer writes for each chunk, as a line of JSON. Closing
// the pipe ends the stream.
type request struct {
	Handle mpool.Handle
	Length int
}

// reply answers a request once its buffer is freed. One more, the only one with
// a digest, answers the end of the stream.
type reply struct {
	Digest *Digest `json:",omitempty"`
}

// Serve is the work of the process that [StartProcess] starts. It returns when
// the requests end, so the consumer does not outlive a producer that is killed.
func Serve(pool mpool.Mpool, requests io.Reader, replies io.Writer) error {
	decoder, encoder := json.NewDecoder(requests), json.NewEncoder(replies)
	hash := sha256.New()
	// After a failed reply the chunks that are under way must still be freed.
	var replyErr error
	for {
		var r request
		if err := decoder.Decode(&r); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fmt.Errorf("reading a handle: %w", err)
		}
		if err := consume(pool, r, hash); err != nil {
			return err
		}
		if replyErr == nil {
			replyErr = encoder.Encode(reply{})
		}
	}
	if replyErr != nil {
		return replyErr
	}
	return encoder.Encode(reply{Digest: (*Digest)(hash.Sum(nil))})
}

func consume(pool mpool.Mpool, r request, w io.Writer) error {
	b, err := mpool.Import(pool, r.Handle)
	if err != nil {
		return err
	}
	if data := b.Bytes(); r.Length < 0 || r.Length > len(data) {
		err = fmt.Errorf("%w: a chunk of %d bytes in a buffer of %d", mpool.ErrInvalid, r.Length, len(data))
	} else {
		_, err = w.Write(data[:r.Length])
	}
	return errors.Join(err, pool.Free(b))
}
