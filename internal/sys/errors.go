package sys

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/mcapool/mcapool/internal/cgroup"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/topology"
	"github.com/mcapool/mcapool/mpool"
)

// Shortage reports whether the kernel refused for want of memory or disk.
func Shortage(err error) bool {
	return errors.Is(err, syscall.ENOMEM) || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// ResourceFailure reports whether a call failed for lack of a resource, or by an I/O
// error. The call's arguments, and so the user's settings, are then not the cause.
func ResourceFailure(err error) bool {
	return Shortage(err) || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.EIO)
}

// Failed describes a system call that failed, as mpool.ErrNoMemory if the cause
// is a shortage and as mpool.ErrUnavailable if not.
func Failed(err error, format string, args ...any) error {
	kind := mpool.ErrUnavailable
	if Shortage(err) {
		kind = mpool.ErrNoMemory
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	return fmt.Errorf("%w: %s: %w%s", kind, fmt.Sprintf(format, args...), err, remedies[errno])
}

// remedies has the errors that name one resource, whatever the call.
var remedies = map[syscall.Errno]string{
	syscall.EMFILE: ": close some, or raise ulimit -n",
	syscall.ENFILE: ": raise sysctl fs.file-max",
	syscall.EFBIG:  ": raise ulimit -f, or choose a file system that takes larger files",
	syscall.EDQUOT: ": " + quotaRemedy,
}

const quotaRemedy = "remove some of this user's files there, or have the quota raised"

// FailedWithoutProc is Failed for a call on a path in /proc.
func FailedWithoutProc(err error, format string, args ...any) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: mount /proc", Failed(err, format, args...))
	}
	return Failed(err, format, args...)
}

// NoRoomError says that a file system cannot back some bytes. It matches mpool.ErrNoMemory.
type NoRoomError struct {
	Dir        string
	Size, Room int
	Context    string // what else the user should know, if anything

	Limit *cgroup.LimitError // set if it is the cgroup that lacks room
	Quota bool               // it is the user's quota that does

	hugePages *topology.HugePages // set if it is these that are lacking
}

func (e *NoRoomError) Unwrap() error { return mpool.ErrNoMemory }

func (e *NoRoomError) Error() string {
	if e.Limit != nil {
		return e.Limit.Error() + e.Context
	}
	if e.Quota {
		return fmt.Sprintf("%v: %s cannot back %s within this user's quota: %s%s", mpool.ErrNoMemory, e.Dir, quantity.Bytes(e.Size), quotaRemedy, e.Context)
	}
	if e.hugePages != nil {
		return fmt.Sprintf("%v: %s cannot back %s: %s%s", mpool.ErrNoMemory, e.Dir, quantity.Bytes(e.Size), e.hugePages.Shortage(e.Size), e.Context)
	}
	return fmt.Sprintf("%v: %s cannot back %s: it has %s left: free some, or enlarge it (docker run --shm-size, mount -o remount,size=)%s",
		mpool.ErrNoMemory, e.Dir, quantity.Bytes(e.Size), quantity.Bytes(e.Room), e.Context)
}
