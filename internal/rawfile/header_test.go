package rawfile

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
)

func FuzzHeader(f *testing.F) {
	for version := range uint32(Version) {
		b := make([]byte, FixedSize)
		Header{Version: version + 1, Control: 24, Data: 256, Align: 64, Tracked: true}.Put(b)
		f.Add(b, true)
	}
	f.Fuzz(func(t *testing.T, b []byte, seal bool) {
		if b = bytes.Clone(b); seal && len(b) >= FixedSize {
			binary.LittleEndian.PutUint32(b[checksumAt:], crc32.ChecksumIEEE(b[IDAt:FixedSize]))
		}
		h, err := ParseHeader(b)
		if err != nil {
			testenv.WantError(t, err, mpool.ErrCorrupt, "")
		} else if h.Control < 0 || h.Data < 0 || h.DataOffset() < HeaderSize+h.Control || h.DataOffset()%h.Align != 0 || h.Size() < h.DataOffset() ||
			h.Version == 1 && h.Tracked {
			t.Fatalf("accepted %+v", h)
		}
	})
}
