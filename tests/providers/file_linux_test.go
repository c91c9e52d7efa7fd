package providers

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/plugin"
)

func TestFileRegionsAreBackedInTheChosenDirectory(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	testenv.Must(t, err)
	hold(t, open(t, options("file", params{"file.dir": dir})), 1<<20)
	for _, path := range regionFiles(t, dir+"/") {
		var info unix.Stat_t
		testenv.Must(t, unix.Stat(path, &info))
		if info.Blocks*512 < info.Size || info.Nlink != 0 || info.Mode&0o077 != 0 {
			t.Errorf("a file of %d bytes has %d blocks, %d names and mode %#o", info.Size, info.Blocks, info.Nlink, info.Mode)
		}
	}
}

func TestLocateNamesNoFileOfAPlugins(t *testing.T) {
	for _, o := range []plugin.Options{options("file", params{"file.dir": t.TempDir()}), options("memfd", nil)} {
		pool := open(t, o)
		_, err := mpool.Locate(pool, hold(t, pool, 100))
		testenv.WantError(t, err, errors.ErrUnsupported)
	}
}

func TestFileLeavesNothingWhenKilled(t *testing.T) {
	dir := t.TempDir()
	pool := open(t, options("file", params{"file.dir": dir}))
	want := bytes.Repeat([]byte("kept"), 1<<18)
	b := hold(t, pool, len(want))
	copy(b.Bytes(), want)
	pid, err := strconv.Atoi(filepath.Base(process(t)))
	testenv.Must(t, err)
	testenv.Must(t, unix.Kill(pid, unix.SIGKILL))
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v (error: %v)", left, err)
	}
	if !bytes.Equal(b.Bytes(), want) {
		t.Error("the buffer changed")
	}
}

func TestFileNamesWhatIsWrongWithItsDirectory(t *testing.T) {
	for _, c := range []struct {
		dir  string
		kind error
		text string
	}{
		{"", mpool.ErrUnavailable, "file.dir is not set"},
		{"scratch", mpool.ErrInvalid, "absolute"},
		{filepath.Join(t.TempDir(), "missing"), mpool.ErrUnavailable, "no such file"},
		{options("file", nil).Path, mpool.ErrUnavailable, "not a directory"},
	} {
		_, err := plugin.Open(options("file", params{"file.dir": c.dir}))
		testenv.WantError(t, err, c.kind, c.text)
	}
}

func TestFileOnAFullFileSystemIsErrNoMemoryAndGivesTheRoomBack(t *testing.T) {
	testenv.WithPrivateMounts(t, func() {
		const room = 8 << 20
		dir := t.TempDir()
		testenv.Must(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size="+strconv.Itoa(room)))
		t.Cleanup(func() { testenv.Must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
		pool := open(t, options("file", params{"file.dir": dir}))
		total, err := fill(t, pool, 1<<20, room)
		testenv.WantError(t, err, mpool.ErrNoMemory, dir)
		if total != room {
			t.Errorf("it gave %d bytes of %d", total, room)
		}
		testenv.Must(t, pool.Finalize())
		var fs unix.Statfs_t
		if testenv.Must(t, unix.Statfs(dir, &fs)); fs.Bfree != fs.Blocks {
			t.Errorf("%d blocks of %d are free after Finalize", fs.Bfree, fs.Blocks)
		}
	})
}
