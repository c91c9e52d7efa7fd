package segment

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"os"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/internal/rawfile"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
)

var fixtureID = rawfile.ID{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}

var fixtures = map[string]Descriptor{
	"testdata/v1-file.descriptor": {version: 1, id: fixtureID, backing: File, owner: 1000, mode: 0o666, size: 448, path: "/dev/shm/fixture"},
	"testdata/v1-sysv.descriptor": {version: 1, id: fixtureID, backing: SystemV, owner: 1000, mode: 0o666, size: 448, shmID: 32769},
	"testdata/v2-file.descriptor": {version: 2, id: fixtureID, backing: File, owner: 1000, mode: 0o660, size: 448, path: "/dev/shm/fixture"},
	"testdata/v2-sysv.descriptor": {version: 2, id: fixtureID, backing: SystemV, owner: 1000, mode: 0o660, size: 448, shmID: 32769},
}

func read(tb testing.TB, path string) []byte {
	tb.Helper()
	b, err := os.ReadFile(path)
	testenv.Must(tb, err)
	return b
}

func TestDescriptorsOfEachVersionAreReadAndWritten(t *testing.T) {
	for path, want := range fixtures {
		text := strings.TrimSpace(string(read(t, path)))
		got, err := ParseDescriptor(" " + text + "\r\n")
		if err != nil || got != want || want.String() != text {
			t.Errorf("%s reads as %#v, %v and is written as %s", path, got, err, want)
		}
	}
}

func TestTheHeaderOfEachVersionIsReadAndWritten(t *testing.T) {
	for path, version := range map[string]uint32{"testdata/v1.segment": 1, "testdata/v2.segment": 2} {
		want := rawfile.Header{Version: version, ID: fixtureID, Control: 24, Data: 256, Align: 64, Tracked: version == 2}
		stored, written := read(t, path), make([]byte, rawfile.FixedSize)
		want.Put(written)
		if got, err := rawfile.ParseHeader(stored); err != nil || got != want || !bytes.HasPrefix(stored, written) {
			t.Errorf("%s reads as %v, %v and is written as %x", path, got, err, written)
		}
	}
}

func TestADescriptorSurvivesJSONAndBytes(t *testing.T) {
	for _, want := range []Descriptor{{}, fixtures["testdata/v1-sysv.descriptor"], {version: 2, mode: 0o600, size: 200, path: "/" + strings.Repeat("\xff", maxPath-1)}} {
		var fromJSON, fromBytes Descriptor
		text, err := json.Marshal(want)
		testenv.Must(t, err)
		b, err := want.MarshalBinary()
		testenv.Must(t, errors.Join(err, json.Unmarshal(text, &fromJSON), fromBytes.UnmarshalBinary(b)))
		if fromJSON != want || fromBytes != want {
			t.Errorf("%#v came back as %#v and %#v", want, fromJSON, fromBytes)
		}
	}
}

func TestADamagedDescriptorIsRefused(t *testing.T) {
	want := fixtures["testdata/v2-file.descriptor"]
	got, good := want, want.encode()
	for i := range good {
		flipped := bytes.Clone(good)
		flipped[i] ^= 0x10
		testenv.WantError(t, got.UnmarshalBinary(flipped), mpool.ErrInvalid, "descriptor")
		testenv.WantError(t, got.UnmarshalBinary(good[:max(i, 1)]), mpool.ErrInvalid, "descriptor")
	}
	if got != want {
		t.Error("a failure changed the descriptor")
	}
	good[descriptorVersionAt]++
	testenv.WantError(t, got.UnmarshalBinary(good), errors.ErrUnsupported, "version 3")
	for _, text := range []string{
		"", "raw:", "raw:!", "frames", strings.Repeat("x", 1<<20),
		Descriptor{version: 2, mode: 0o600, size: 200, path: "relative"}.String(),
		Descriptor{version: 2, mode: 0o600, size: 1, path: "/a"}.String(),
		Descriptor{version: 2, mode: 0o600, size: 200, path: "/a", backing: 2}.String(),
		Descriptor{version: 2, mode: 0o777, size: 200, path: "/a"}.String(),
	} {
		_, err := ParseDescriptor(text)
		testenv.WantError(t, err, mpool.ErrInvalid, "descriptor")
	}
}

func FuzzDescriptor(f *testing.F) {
	for _, d := range fixtures {
		b := d.encode()
		f.Add(b[:len(b)-crc32.Size])
		f.Add([]byte(d.String()))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		if _, err := ParseDescriptor(string(b)); err != nil {
			testenv.WantError(t, err, mpool.ErrInvalid, "")
		}
		sealed := binary.LittleEndian.AppendUint32(bytes.Clone(b), crc32.ChecksumIEEE(b))
		d, err := decodeDescriptor(sealed)
		if err != nil {
			testenv.WantError(t, err, mpool.ErrInvalid, "")
		} else if again, err := ParseDescriptor(d.String()); err != nil || again != d || !bytes.Equal(d.encode(), sealed) {
			t.Fatalf("%#v came back as %#v, %v", d, again, err)
		}
	})
}
