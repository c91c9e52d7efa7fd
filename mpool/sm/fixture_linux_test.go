package sm_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

const fixtureName, fixtureSize = "fixture", 2 << 20

// block is an entry of blocks.json. It is shared unless it is in transit.
type block struct {
	InTransit bool         `json:"in_transit"`
	Size      int          `json:"size"`
	Offset    int64        `json:"offset"`
	Fill      byte         `json:"fill"`
	Handle    mpool.Handle `json:"handle"`
	Binary    []byte       `json:"binary"`
}

func (b block) content() []byte { return bytes.Repeat([]byte{b.Fill}, b.Size) }

func open(t *testing.T, options sm.Options) mpool.Mpool {
	t.Helper()
	pool, err := sm.Open(options)
	testenv.Must(t, err)
	t.Cleanup(func() {
		if err := pool.Finalize(); err != nil && !errors.Is(err, mpool.ErrLeak) {
			t.Error(err)
		}
	})
	return pool
}

func fixturePath(dir, part string) string { return filepath.Join(dir, "mcapool."+fixtureName+"."+part) }

type fixture struct {
	meta, data []byte // meta ends within the queues' area, where only zeros follow
	nameArea   []byte
	blocks     []block
	queues     storedQueues
	names      storedNames
}

func loadFixture(tb testing.TB, dir string) fixture {
	tb.Helper()
	unzip := func(name string) []byte {
		packed, err := os.ReadFile(filepath.Join(dir, name))
		testenv.Must(tb, err)
		r, err := gzip.NewReader(bytes.NewReader(packed))
		testenv.Must(tb, err)
		content, err := io.ReadAll(r)
		testenv.Must(tb, err)
		return content
	}
	f := fixture{meta: unzip("meta.gz"), data: unzip("data.gz")}
	text, err := os.ReadFile(filepath.Join(dir, "blocks.json"))
	testenv.Must(tb, err)
	testenv.Must(tb, json.Unmarshal(text, &f.blocks))
	f.queues.MetaLength = int64(len(f.meta))
	if text, err = os.ReadFile(filepath.Join(dir, "queues.json")); !errors.Is(err, os.ErrNotExist) {
		testenv.Must(tb, errors.Join(err, json.Unmarshal(text, &f.queues)))
		text, err = os.ReadFile(filepath.Join(dir, "names.json"))
		testenv.Must(tb, errors.Join(err, json.Unmarshal(text, &f.names)))
		f.nameArea = unzip("names.gz")
	}
	return f
}

// loadFixtures returns those of all versions, oldest first.
func loadFixtures(tb testing.TB) (all []fixture) {
	tb.Helper()
	for version := 1; version <= format.Version; version++ {
		all = append(all, loadFixture(tb, fmt.Sprint("testdata/v", version)))
	}
	return all
}

func (f fixture) unpack(t *testing.T) sm.Options {
	t.Helper()
	dir, err := os.MkdirTemp("/dev/shm", "mcapool-test-")
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, os.RemoveAll(dir)) })
	f.unpackSparsely(t, dir)
	return sm.Options{Name: fixtureName, Dir: dir, AttachOnly: true}
}

func TestASegmentOfEveryVersionStillOpens(t *testing.T) {
	for version := 1; version <= format.Version; version++ {
		name := fmt.Sprintf("v%d", version)
		t.Run(name, func(t *testing.T) { checkFixture(t, filepath.Join("testdata", name)) })
	}
}

func checkFixture(t *testing.T, dir string) {
	t.Helper()
	f := loadFixture(t, dir)
	options := f.unpack(t)
	if len(f.queues.Queues) > 0 {
		wantSound(t, options)
	}
	pool := open(t, options)
	f.queues.drain(t, pool)
	f.names.drain(t, pool)
	if s, err := mpool.StatsOf(pool); err != nil || s.Recoveries != 2 || s.LiveBuffers != 3 || s.CapacityBytes != fixtureSize {
		t.Fatalf("StatsOf = %+v, %v, want 2 peers recovered and 3 blocks in transit", s, err)
	}
	for _, want := range f.blocks {
		var h mpool.Handle
		if err := h.UnmarshalBinary(want.Binary); err != nil || h != want.Handle {
			t.Errorf("the bytes of %v read as %v (error: %v)", want.Handle, h, err)
		}
		got, err := mpool.Import(pool, want.Handle)
		if !want.InTransit {
			if !errors.Is(err, mpool.ErrStale) {
				t.Errorf("importing what only the dead held: %v, want ErrStale", err)
			}
			continue
		}
		testenv.Must(t, err)
		if where, err := mpool.Locate(pool, got); err != nil || where.Offset != want.Offset || !bytes.Equal(got.Bytes(), want.content()) {
			t.Errorf("the block at %+v (error: %v) is not %+v", where, err, want)
		}
		testenv.Must(t, pool.Free(got))
	}
	all, err := pool.Alloc(fixtureSize, 0)
	testenv.Must(t, err)
	testenv.Must(t, errors.Join(pool.Free(all), pool.Finalize()))
	wantSound(t, options)
}

func wantSound(t *testing.T, options sm.Options) {
	t.Helper()
	if report, err := shmfile.Inspect(options.Dir, fixtureName, true); err != nil || len(report.Problems) > 0 {
		t.Errorf("the checker says %q (error: %v)", report.Problems, err)
	}
}
