package stream

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
)

func FuzzTheConsumerHashesOnlyWhatItWasSentAndKeepsNothing(f *testing.F) {
	for _, seed := range [][]byte{nil, {0}, {5}, {minChunk}, {minChunk + 1}, {0x80}, binary.AppendUvarint(nil, 1<<63)} {
		f.Add(seed)
	}
	pool, err := sm.Open(sm.Options{Dir: f.TempDir(), Name: "stream", Size: 1 << 20})
	testenv.Must(f, err)
	f.Cleanup(func() { testenv.Must(f, pool.Finalize()) })
	f.Fuzz(func(t *testing.T, header []byte) {
		header = header[:min(len(header), queue.MaxHeader)]
		p, err := openQueues(pool, "fuzz")
		testenv.Must(t, err)
		b, err := pool.Alloc(minChunk, 0)
		testenv.Must(t, err)
		chunk := bytes.Repeat([]byte{7}, minChunk)
		copy(b.Bytes(), chunk)
		testenv.Must(t, p.chunks.TrySend(b, header))
		testenv.Must(t, p.chunks.TrySend(mpool.Buffer{}, nil))

		served := Serve(t.Context(), pool, "fuzz")
		digest, err := p.readDigest()
		testenv.Must(t, p.closeQueues())
		if n, read := binary.Uvarint(header); read <= 0 || n > minChunk {
			testenv.WantError(t, served, mpool.ErrInvalid)
			testenv.WantError(t, err, queue.ErrEmpty)
		} else if served != nil || err != nil || digest != sha256.Sum256(chunk[:n]) {
			t.Errorf("the digest is not that of %d bytes: the consumer ended with %v, and the producer saw %v", n, served, err)
		}
		if stats, err := mpool.StatsOf(pool); err != nil || stats.LiveBuffers != 0 {
			t.Errorf("left %+v, %v", stats, err)
		}
	})
}
