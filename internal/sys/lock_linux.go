package sys

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/step"
)

// LockKind is a state of a byte's lock.
type LockKind int16

// The kinds of lock.
const (
	Unlocked  LockKind = unix.F_UNLCK
	Shared    LockKind = unix.F_RDLCK
	Exclusive LockKind = unix.F_WRLCK
)

// SetLock sets the lock that f's open file description has on one byte, and
// reports false if another description's lock is in the way. Such a lock ends
// when its process is killed and lasts while it is stopped, provided that the
// description is never mapped or passed on. Changing its kind is one step, and a
// change that is refused keeps the old lock.
func SetLock(f *os.File, at int, kind LockKind) (bool, error) {
	step.Point()
	defer step.Point()
	err := FcntlLock(f, unix.F_OFD_SETLK, &unix.Flock_t{Type: int16(kind), Whence: io.SeekStart, Start: int64(at), Len: 1})
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return false, nil
	}
	if err != nil {
		return false, Failed(err, "locking %s", f.Name())
	}
	return true, nil
}

// IsLocked reports whether another description has a lock on the byte.
func IsLocked(f *os.File, at int) (bool, error) { return AnyLocked(f, at, 1) }

// AnyLocked is IsLocked for n bytes.
func AnyLocked(f *os.File, at, n int) (bool, error) {
	kind, err := OthersLock(f, at, n)
	return kind != Unlocked, err
}

// OthersLock returns the kind of some lock that another description has on the n bytes.
func OthersLock(f *os.File, at, n int) (LockKind, error) {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Whence: io.SeekStart, Start: int64(at), Len: int64(n)}
	if err := FcntlLock(f, unix.F_OFD_GETLK, &lock); err != nil {
		return Unlocked, Failed(err, "testing a lock on %s", f.Name())
	}
	return LockKind(lock.Type), nil
}

// FcntlLock retries on EINTR, which even the commands that do not wait can return.
func FcntlLock(f *os.File, command int, lock *unix.Flock_t) error {
	err := Uninterrupted(func() error { return unix.FcntlFlock(f.Fd(), command, lock) })
	for _, unknown := range [...]error{unix.EINVAL, unix.ENOSYS, unix.EPERM, unix.EOPNOTSUPP} {
		if errors.Is(err, unknown) {
			return fmt.Errorf("%w: %w", err, ErrNoLocks)
		}
	}
	return err
}

// ErrNoLocks says that a system or file system lacks the locks of [SetLock].
var ErrNoLocks = errors.New("peers know of each other's death by open file description locks (F_OFD_SETLK), " +
	"which are not to be had here: let the sandbox allow them, or choose a directory on a tmpfs")
