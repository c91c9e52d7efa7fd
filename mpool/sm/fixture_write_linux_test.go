package sm_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"unsafe"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

var writeFixture = flag.Bool("write-fixture", false, "add the current format version's segment to testdata")

// Without the flag the fixture is thrown away, which keeps its writer working.
func TestWriteFixture(t *testing.T) {
	if testenv.Role() == "author" {
		populateAndDie(t, flag.Arg(0), flag.Arg(1))
	}
	segment, parent := t.TempDir(), t.TempDir()
	if *writeFixture {
		parent = "testdata"
	}
	fixture := filepath.Join(parent, fmt.Sprintf("v%d", format.Version))
	testenv.Must(t, os.Mkdir(fixture, 0o750))
	author := testenv.Child(t, "author", "-test.run=^TestWriteFixture$", segment, fixture)
	if out, err := author.CombinedOutput(); author.ProcessState == nil || author.ProcessState.Exited() {
		t.Fatalf("the author was not killed (error: %v):\n%s", err, out)
	}
	copied := copyOf(t, segment)
	for part, content := range map[string][]byte{"meta": copied.meta, "data": copied.data, "names": copied.nameArea} {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, err := w.Write(content)
		testenv.Must(t, err)
		testenv.Must(t, w.Close())
		testenv.Must(t, os.WriteFile(filepath.Join(fixture, part+".gz"), packed.Bytes(), 0o600))
	}
	checkFixture(t, fixture)
}

// copyOf reads a segment, but of its areas only as much as a fixture's queues and names may use. The rest is zeros.
func copyOf(t *testing.T, dir string) fixture {
	t.Helper()
	file := must(os.Open(fixturePath(dir, "meta")))
	defer func() { testenv.Must(t, file.Close()) }()
	var area *format.QueueArea
	read := func(at, size int64) []byte { return must(io.ReadAll(io.NewSectionReader(file, at, size))) }
	return fixture{
		meta:     read(0, int64(queueAreaAt()+int(unsafe.Offsetof(area.Chunk)+24*unsafe.Sizeof(area.Chunk[0])))),
		nameArea: read(nameAreaAt(), 10*format.UnitSize),
		data:     readFile(t, fixturePath(dir, "data")),
		queues:   storedQueues{MetaLength: must(file.Stat()).Size()},
		names:    storedNames{AreaAt: nameAreaAt()},
	}
}

const fixtureMaxSize = 2 * fixtureSize

func nameAreaAt() int64 {
	return int64(queueAreaAt() + sys.RoundUp(format.QueueAreaSize, format.UnitSize))
}

func queueAreaAt() int {
	size := format.Identity{Size: fixtureSize, MaxSize: fixtureMaxSize}.MetadataSize()
	return size
}

func populateAndDie(t *testing.T, segment, fixture string) {
	t.Helper()
	options := sm.Options{Name: fixtureName, Dir: segment, Size: fixtureSize / 2, MaxSize: fixtureMaxSize, Persist: true}
	producer, consumer := open(t, options), open(t, options)
	testenv.Must(t, sm.Resize(producer, fixtureSize))
	blocks := populate(t, producer)
	for _, b := range blocks {
		if !b.InTransit {
			_, err := mpool.Import(consumer, b.Handle)
			testenv.Must(t, err)
		}
	}
	queues, queued := populateQueues(t, producer, consumer)
	names := storedNames{nameAreaAt(), populateNames(t, producer, queued)}
	info, err := os.Stat(fixturePath(segment, "meta"))
	testenv.Must(t, err)
	for name, content := range map[string]any{"blocks.json": blocks, "queues.json": storedQueues{info.Size(), 1, queues}, "names.json": names} {
		text, err := json.MarshalIndent(content, "", "\t")
		testenv.Must(t, err)
		testenv.Must(t, os.WriteFile(filepath.Join(fixture, name), append(text, '\n'), 0o600))
	}
	testenv.Must(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
}

// populate holds, shares and transfers a block from each of the heap's tables.
func populate(t *testing.T, pool mpool.Mpool) (blocks []block) {
	t.Helper()
	for _, size := range []int{100, 1000, 200_000} {
		_, err := pool.Alloc(size, 0)
		testenv.Must(t, err)
		for _, inTransit := range []bool{false, true} {
			b := block{InTransit: inTransit, Size: size, Fill: byte('a' + len(blocks))}
			buffer, err := pool.Alloc(size, 0)
			testenv.Must(t, err)
			copy(buffer.Bytes(), b.content())
			where, err := mpool.Locate(pool, buffer)
			testenv.Must(t, err)
			send := mpool.Share
			if b.Offset = where.Offset; inTransit {
				send = mpool.Transfer
			}
			b.Handle, err = send(pool, buffer)
			testenv.Must(t, err)
			b.Binary, err = b.Handle.MarshalBinary()
			testenv.Must(t, err)
			blocks = append(blocks, b)
		}
	}
	return blocks
}
