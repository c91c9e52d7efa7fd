package rawfile

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/sys"
)

// Open is os.OpenFile, but never takes descriptor 0, 1 or 2. Its errors leave
// out the path, which package os would not quote.
func Open(path string, flag int, mode fs.FileMode) (*os.File, error) {
	if err := sys.ReserveStdio(); err != nil {
		return nil, errors.New(err.Error()) // its errno says nothing about path
	}
	f, err := os.OpenFile(path, flag, mode)
	return f, WithoutPath(err)
}

// Close closes a file that nothing was written through, so nothing can be lost.
func Close(f *os.File) { _ = f.Close() }

// WithoutPath drops the path that package os puts, unquoted, in its errors.
func WithoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// Gone reports whether err says that a path leads nowhere.
func Gone(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }

// ReadHead returns as much of the header's fixed part as f has.
func ReadHead(f *os.File) ([]byte, error) {
	head := make([]byte, FixedSize)
	n, err := f.ReadAt(head, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, WithoutPath(err)
	}
	return head[:n], nil
}

// Named reports whether path still leads to the file that info describes. The
// caller has it open or mapped, so no other file can have its inode number.
func Named(path string, info fs.FileInfo) (bool, error) {
	there, err := os.Lstat(path)
	if err != nil && !Gone(err) {
		return false, sys.Failed(WithoutPath(err), "looking for segment %q", path)
	}
	return err == nil && os.SameFile(there, info), nil
}

// Unlink removes path if it still leads to the file that info describes.
func Unlink(path string, info fs.FileInfo) error {
	if named, err := Named(path, info); !named {
		return err
	}
	f, err := Open(path, os.O_RDWR|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if Gone(err) {
		return nil
	} else if err != nil {
		return sys.Failed(err, "opening segment %q to remove it", path)
	}
	defer Close(f)
	if named, err := lockName(f, path, info); !named {
		return err
	}
	return unlink(path)
}

func unlink(path string) error {
	if err := sys.Uninterrupted(func() error { return unix.Unlink(path) }); err != nil && !Gone(err) {
		return sys.Failed(err, "removing segment %q, which its creator can do", path)
	}
	return nil
}
