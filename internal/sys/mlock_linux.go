package sys

import "golang.org/x/sys/unix"

// AnyMlocked reports whether mlock or mlockall holds any of the pages from one
// address to another.
func AnyMlocked(from, to uintptr) bool {
	return probe(from, to, unix.MS_INVALIDATE) == unix.EBUSY
}

// AnyUnmapped reports whether the pages from one address to another have a gap.
func AnyUnmapped(from, to uintptr) bool { return probe(from, to, 0) == unix.ENOMEM }

// AnyUnreadable reports whether reading those pages would raise a signal. It faults them in.
func AnyUnreadable(from, to uintptr) bool {
	for at := from; at < to; at += uintptr(PageSize) {
		if readWord(at) == unix.EFAULT {
			return true
		}
	}
	return false
}

// probe only checks its arguments: without MS_SYNC, Linux's msync does no more.
func probe(from, to, flags uintptr) unix.Errno {
	_, _, errno := unix.Syscall(unix.SYS_MSYNC, from, to-from, unix.MS_ASYNC|flags)
	return errno
}
