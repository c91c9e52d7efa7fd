package sm_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/mpool/store"
)

// smallTmpfs is for a test that has private mounts.
func smallTmpfs(t *testing.T) string {
	t.Helper()
	testenv.Must(t, syscall.Mount("shm", "/dev/shm", "tmpfs", 0, "size=48m"))
	return "/dev/shm"
}

// fill leaves dir no room, and returns the file that has taken it.
func fill(t *testing.T, dir string) string {
	t.Helper()
	ballast := filepath.Join(dir, "ballast")
	if err := os.WriteFile(ballast, make([]byte, 48<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling %s: %v", dir, err)
	}
	return ballast
}

// writeSparse replaces a file from an offset on. It leaves a hole for each page of zeros, as cp and rsync -S do.
func writeSparse(t *testing.T, path string, at int64, content []byte) {
	t.Helper()
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	testenv.Must(t, errors.Join(err, f.Truncate(at)))
	zeros := make([]byte, os.Getpagesize())
	for page := range slices.Chunk(content, len(zeros)) {
		if !bytes.Equal(page, zeros) {
			_, err := f.WriteAt(page, at)
			testenv.Must(t, err)
		}
		at += int64(len(page))
	}
	testenv.Must(t, errors.Join(f.Truncate(at), f.Close()))
}

func (f fixture) unpackSparsely(t *testing.T, dir string) {
	t.Helper()
	writeSparse(t, fixturePath(dir, "meta"), 0, f.meta)
	if f.nameArea != nil {
		writeSparse(t, fixturePath(dir, "meta"), f.names.AreaAt, f.nameArea)
	}
	testenv.Must(t, os.Truncate(fixturePath(dir, "meta"), f.queues.MetaLength))
	writeSparse(t, fixturePath(dir, "data"), 0, f.data)
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	testenv.Must(t, err)
	return content
}

func wantHoles(t *testing.T, err error) {
	t.Helper()
	if t.Log(err); !errors.Is(err, mpool.ErrNoMemory) || !strings.Contains(err.Error(), "sparse copy") {
		t.Fatalf("got %v, want ErrNoMemory that tells of a sparse copy", err)
	}
}

func TestInspectingASparseCopyOnAFullTmpfsIsAnError(t *testing.T) {
	testenv.WithPrivateMounts(t, func() {
		dir := smallTmpfs(t)
		loadFixtures(t)[format.Version-1].unpackSparsely(t, dir)
		ballast := fill(t, dir)
		_, err := shmfile.Inspect(dir, fixtureName, true)
		wantHoles(t, err)

		testenv.Must(t, os.Remove(ballast))
		if report, err := shmfile.Inspect(dir, fixtureName, true); err != nil || len(report.Problems) > 0 {
			t.Errorf("with room, the checker says %q (error: %v)", report.Problems, err)
		}
	})
}

func TestASparseCopyIsRefusedUntilThereIsRoomForIt(t *testing.T) {
	for i, f := range loadFixtures(t) {
		t.Run(fmt.Sprint("v", i+1), func(t *testing.T) { refusedUntilThereIsRoom(t, f) })
	}
}

func refusedUntilThereIsRoom(t *testing.T, f fixture) {
	t.Helper()
	testenv.WithPrivateMounts(t, func() {
		dir := smallTmpfs(t)
		f.unpackSparsely(t, dir)
		options := sm.Options{Name: fixtureName, Dir: dir}
		for _, room := range []int64{0, 1 << 20} { // too little for the metadata, then for the data
			ballast := fill(t, dir)
			info, err := os.Stat(ballast)
			testenv.Must(t, err)
			testenv.Must(t, os.Truncate(ballast, info.Size()-room))
			_, err = sm.Open(options)
			if f.meta[8] < format.Version && bytes.Equal(readFile(t, fixturePath(dir, "meta")), f.meta) {
				testenv.WantError(t, err, mpool.ErrNoMemory, "migrating", "left as it is")
			} else {
				wantHoles(t, err)
			}
			testenv.Must(t, os.Remove(ballast))
		}
		pool := open(t, options)
		f.queues.drain(t, pool)
		f.names.drain(t, pool)
		for _, want := range f.blocks {
			if want.InTransit {
				got, err := mpool.Import(pool, want.Handle)
				if testenv.Must(t, err); !bytes.Equal(got.Bytes(), want.content()) {
					t.Errorf("the block at offset %d has changed", want.Offset)
				}
			}
		}
	})
}

// useUp writes to and shares up to so many buffers, frees them, and returns their bytes.
func useUp(t *testing.T, pool mpool.Mpool, size, buffers int) (total int) {
	t.Helper()
	var held []mpool.Buffer
	for len(held) < buffers {
		b, err := pool.Alloc(size, 0)
		if err == nil {
			held = append(held, b)
			clear(b.Bytes())
			_, err = mpool.Share(pool, b)
		}
		if errors.Is(err, mpool.ErrNoMemory) {
			break
		}
		testenv.Must(t, err)
	}
	for _, b := range held {
		testenv.Must(t, pool.Free(b))
	}
	return len(held) * size
}

func TestASparseCopyRaisesNoSIGBUSOnceItIsOpen(t *testing.T) {
	for name, onDemand := range map[string]bool{"open": false, "demand": true} {
		t.Run(name, func(t *testing.T) {
			testenv.WithPrivateMounts(t, func() {
				const size, used = 16 << 20, 1100 * 4096 // more blocks than there are records at first
				dir := smallTmpfs(t)
				options := sm.Options{Name: fixtureName, Dir: dir, Size: size, Persist: true, OnDemand: onDemand}
				original := open(t, options)
				useUp(t, original, 4096, used/4096)
				testenv.Must(t, original.Finalize())
				for _, part := range []string{"meta", "data"} {
					writeSparse(t, fixturePath(dir, part), 0, readFile(t, fixturePath(dir, part)))
				}

				pool := open(t, options)
				fill(t, dir)
				if got := useUp(t, pool, 4096, size); got < used {
					t.Errorf("%d bytes were granted, of the %d that had been committed", got, used)
				}
				useUp(t, pool, 64, size)
				if stats, err := mpool.StatsOf(pool); err != nil || (stats.CommittedBytes < size) != onDemand {
					t.Errorf("%d bytes are committed (error: %v)", stats.CommittedBytes, err)
				}
			})
		})
	}
}

func TestASparseCopyOfASegmentThatItsQueuesKeepOpensWhole(t *testing.T) {
	testenv.WithPrivateMounts(t, func() {
		dir := smallTmpfs(t)
		options := sm.Options{Name: fixtureName, Dir: dir, Size: fixtureSize, MaxSize: fixtureMaxSize}
		original := open(t, options)
		must(queue.OpenReceiver(original, "jobs", queue.Options{}))
		testenv.Must(t, must(queue.OpenSender(original, "jobs", queue.Options{})).TrySend(must(original.Alloc(100_000, 0)), nil))
		testenv.Must(t, original.Finalize())
		copyOf(t, dir).unpackSparsely(t, dir)

		pool := open(t, options)
		fill(t, dir)
		s, r := must(queue.OpenSender(pool, "jobs", queue.Options{})), must(queue.OpenReceiver(pool, "jobs", queue.Options{}))
		if m := must(r.TryReceive()); !bytes.Equal(m.Buffer.Bytes(), make([]byte, 100_000)) {
			t.Errorf("the message has changed, and has %d bytes", len(m.Buffer.Bytes()))
		}
		for range queue.MaxUnacknowledged - 1 {
			testenv.Must(t, s.TrySend(mpool.Buffer{}, make([]byte, queue.MaxHeader)))
			must(r.TryReceive())
		}
	})
}

func TestASparseCopyOfASegmentThatItsNamesKeepOpensWhole(t *testing.T) {
	testenv.WithPrivateMounts(t, func() {
		const names = 65 // the table then has room for 128, and most of that is still zeros
		dir := smallTmpfs(t)
		options := sm.Options{Name: fixtureName, Dir: dir, Size: fixtureSize, MaxSize: fixtureMaxSize}
		original, header := open(t, options), make([]byte, store.MaxHeader)
		b := must(original.Alloc(100_000, 0))
		for i := range names {
			testenv.Must(t, must(store.Open(original)).Put(fmt.Sprint(i), b, header))
		}
		testenv.Must(t, errors.Join(original.Free(b), original.Finalize()))
		copyOf(t, dir).unpackSparsely(t, dir)

		pool := open(t, options)
		fill(t, dir)
		s := must(store.Open(pool))
		for i := range 128 - names {
			b, got, err := s.Get(fmt.Sprint(i))
			if testenv.Must(t, err); !bytes.Equal(b.Bytes(), make([]byte, 100_000)) || !bytes.Equal(got, header) {
				t.Fatalf("name %d has changed, and has %d bytes and the header %x", i, len(b.Bytes()), got)
			}
			testenv.Must(t, errors.Join(s.Put(fmt.Sprint(names+i), b, header), pool.Free(b)))
		}
		testenv.WantError(t, s.Put("one more", mpool.Buffer{}, nil), mpool.ErrNoMemory)
		wantSound(t, options)
	})
}
