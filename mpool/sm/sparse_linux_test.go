package sm_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
)

// smallTmpfs is for a test that has private mounts.
func smallTmpfs(t *testing.T) string {
	t.Helper()
	must(t, syscall.Mount("shm", "/dev/shm", "tmpfs", 0, "size=48m"))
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

// writeSparse leaves a hole for each page of zeros, as cp and rsync -S do.
func writeSparse(t *testing.T, path string, content []byte) {
	t.Helper()
	f, err := os.Create(path)
	must(t, err)
	zeros, at := make([]byte, os.Getpagesize()), 0
	for page := range slices.Chunk(content, len(zeros)) {
		if !bytes.Equal(page, zeros) {
			_, err := f.WriteAt(page, int64(at))
			must(t, err)
		}
		at += len(page)
	}
	must(t, errors.Join(f.Truncate(int64(at)), f.Close()))
}

func (f fixture) unpackSparsely(t *testing.T, dir string) {
	t.Helper()
	writeSparse(t, fixturePath(dir, "meta"), f.meta)
	writeSparse(t, fixturePath(dir, "data"), f.data)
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
		loadFixture(t, "testdata/v1").unpackSparsely(t, dir)
		ballast := fill(t, dir)
		_, err := shmfile.Inspect(dir, fixtureName, true)
		wantHoles(t, err)

		must(t, os.Remove(ballast))
		if report, err := shmfile.Inspect(dir, fixtureName, true); err != nil || len(report.Problems) > 0 {
			t.Errorf("with room, the checker says %q (error: %v)", report.Problems, err)
		}
	})
}
