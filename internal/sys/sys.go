// Package sys holds the system calls that more than one package needs.
package sys

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/mcapool/mcapool/internal/cgroup"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/sys/stdio"
	"github.com/mcapool/mcapool/internal/topology"
	"github.com/mcapool/mcapool/mpool"
)

// PageSize is the size of an ordinary page.
var PageSize = os.Getpagesize()

// RoundUp returns the least multiple of to, a power of two, that is at least n.
func RoundUp[N ~int | ~uintptr](n, to N) N { return (n + to - 1) &^ (to - 1) }

// Uninterrupted repeats call while it fails with EINTR. The Go runtime sends its
// threads signals, and SA_RESTART does not cover tmpfs, FUSE or a network's files.
func Uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

// ReserveStdio opens /dev/null on whichever of descriptors 0, 1 and 2 are closed,
// as daemons leave them. Call it before anything that makes a descriptor.
func ReserveStdio() error {
	if err := stdio.Reserve(); err != nil {
		return Failed(err, "descriptor 0, 1 or 2 is closed, and %s cannot take its place: keep all three open", os.DevNull)
	}
	return nil
}

// Shortage reports whether the kernel refused for want of memory or disk.
func Shortage(err error) bool {
	return errors.Is(err, syscall.ENOMEM) || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// Passing reports whether a call failed for a reason that its arguments have no
// part in, so that the user's settings are not to blame.
func Passing(err error) bool {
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
