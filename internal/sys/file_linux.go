package sys

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/mpool"
)

// ProcPath returns a path that opens f anew, even if f has no name.
func ProcPath(f *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(f.Fd())) }

// blockSize is the unit of st_blocks, on every file system.
const blockSize = 512

// BytesBacked returns how much of a file has pages.
func BytesBacked(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Blocks * blockSize }

// OwnerOf returns a file's user.
func OwnerOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

// GroupOf returns a file's group.
func GroupOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Gid) }

// CreateFailed describes a failure to make an empty file, which takes an inode and no blocks.
func CreateFailed(err error, what string) error {
	if errors.Is(err, unix.ENOSPC) {
		return fmt.Errorf("%w: the file system has no room for another file (df -i): remove some, or give it more inodes", Failed(err, "creating %s", what))
	}
	return Failed(err, "creating %s", what)
}

// Truncate sets the length of f, which messages call what. Past ulimit -f the kernel would
// also send SIGXFSZ, which ends a C program.
func Truncate(f *os.File, length int, what string) error {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_FSIZE, &limit) == nil && uint64(length) > limit.Cur {
		if info, err := f.Stat(); err != nil || info.Size() < int64(length) {
			return fmt.Errorf("%w: %s needs a file of %s, and this process may make none over %s: raise that with ulimit -f: %w",
				mpool.ErrUnavailable, what, quantity.Bytes(length), quantity.Bytes(limit.Cur), unix.EFBIG)
		}
	}
	if err := Uninterrupted(func() error { return unix.Ftruncate(int(f.Fd()), int64(length)) }); err != nil {
		return Failed(err, "giving %s a length of %s", what, quantity.Bytes(length))
	}
	return nil
}

// SpareFromCleaners gives f the sticky bit, for which systemd-tmpfiles leaves a file alone
// however old it looks. Writes through a mapping do not make it look younger.
func SpareFromCleaners(f *os.File) {
	if info, err := f.Stat(); err == nil && info.Mode()&fs.ModeSticky == 0 {
		_ = f.Chmod(info.Mode() | fs.ModeSticky) // only the owner may, and not on every file system
	}
}

// Link gives f, which may have been opened with O_TMPFILE, a name that is free.
// Unlike AT_EMPTY_PATH, the way through /proc needs no capability. The error is
// the bare errno.
func Link(f *os.File, path string) error {
	return Uninterrupted(func() error {
		return unix.Linkat(unix.AT_FDCWD, ProcPath(f), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
	})
}

// MayUnlink reports whether this user may unlink owner's files in dir. In a sticky
// directory such as /dev/shm, another user may not.
func MayUnlink(dir string, owner int) bool {
	var info unix.Stat_t
	if Uninterrupted(func() error { return unix.Stat(dir, &info) }) != nil {
		return false
	}
	me := unix.Geteuid()
	mine := me == 0 || owner == me || int(info.Uid) == me
	return (mine || info.Mode&unix.S_ISVTX == 0) && Uninterrupted(func() error { return unix.Access(dir, unix.W_OK|unix.X_OK) }) == nil
}
