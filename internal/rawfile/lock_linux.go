package rawfile

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/sys"
)

// The bytes of the file that are locked.
const (
	nameByte      = 0
	firstPeerByte = 1
	peerBytes     = 1 << 62
)

// lockTimeout is how long to wait for a process that is removing the same file.
const lockTimeout = time.Second

// Trackable reports whether the locks on f's file system show all of a file's
// peers. On overlayfs a mapping keeps the file underneath instead of the one that
// was locked, and a network's file system may not show other machines' locks.
func Trackable(f *os.File) bool {
	var stat unix.Statfs_t
	if sys.Uninterrupted(func() error { return unix.Fstatfs(int(f.Fd()), &stat) }) != nil {
		return false
	}
	switch uint32(stat.Type) {
	case unix.TMPFS_MAGIC, unix.HUGETLBFS_MAGIC, unix.RAMFS_MAGIC, unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC:
		return true
	}
	return false
}

// LockPeer marks the file at path as in use while f is open or mapped. The name
// may have been removed just before, so a peer that attaches asks [Named] next.
func LockPeer(f *os.File, path string) error {
	at := firstPeerByte + rand.Int64N(peerBytes) // a byte of its own lets the peers be counted
	return await(path, func() (bool, error) { return tryLock(f, path, unix.F_RDLCK, at, 1) })
}

// lockName takes the lock that serializes removals, and reports whether path
// still leads to the file. Without the lock one could check the path, and then
// remove the segment that was created there after another's unlink.
func lockName(f *os.File, path string, info fs.FileInfo) (named bool, err error) {
	err = await(path, func() (bool, error) {
		locked, err := tryLock(f, path, unix.F_WRLCK, nameByte, 1)
		if err == nil {
			named, err = Named(path, info)
		}
		return locked || !named, err
	})
	return named && err == nil, err
}

// await repeats try until it is done or fails.
func await(path string, try func() (done bool, err error)) error {
	for deadline := proc.Now().Add(lockTimeout); ; proc.Sleep(time.Millisecond) {
		if done, err := try(); done || err != nil {
			return err
		}
		if proc.Now().After(deadline) {
			return sys.Failed(unix.EBUSY, "a stopped process has begun to remove segment %q: try again later", path)
		}
	}
}

// tryLock reports false if another description's lock is in the way.
func tryLock(f *os.File, path string, kind int16, at, n int64) (bool, error) {
	err := sys.FcntlLock(f, unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: at, Len: n})
	if err != nil && !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES) {
		return false, sys.Failed(err, "locking segment %q", path)
	}
	return err == nil, nil
}

// countPeers counts the read locks on the bytes [from, to). The kernel tells of
// any one lock in a range, so the bytes on either side of it are searched in turn.
func countPeers(f *os.File, from, to int64) (peers int, err error) {
	if from >= to {
		return 0, nil
	}
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: from, Len: to - from}
	if err := sys.FcntlLock(f, unix.F_OFD_GETLK, &lock); err != nil || lock.Type != unix.F_RDLCK {
		return 0, err
	}
	before, err := countPeers(f, from, lock.Start)
	if err != nil || lock.Len == 0 { // such a lock has no end
		return before + 1, err
	}
	after, err := countPeers(f, lock.Start+lock.Len, to)
	return before + 1 + after, err
}
