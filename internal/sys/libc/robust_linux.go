//go:build !cgo

package libc

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/proc"
)

// SetRobustList returns the id of a thread whose robust list is the one at head, or
// 0 if there can be none. The head must last as long as the process.
//
// Go has no use for a thread's list, so the calling thread will do. Should it end
// before the process, the kernel marks its futexes early.
func SetRobustList(head uintptr) uint32 {
	proc.LockP() // runtime.LockOSThread may start a thread
	defer proc.UnlockP()
	var former, size uintptr
	_, _, errno := unix.RawSyscall(unix.SYS_GET_ROBUST_LIST, 0, uintptr(unsafe.Pointer(&former)), uintptr(unsafe.Pointer(&size)))
	if errno != 0 || former != 0 && former != head {
		return 0
	}
	if _, _, errno := unix.RawSyscall(unix.SYS_SET_ROBUST_LIST, head, size, 0); errno != 0 {
		return 0
	}
	return uint32(unix.Gettid())
}

// ReleaseRobustList has no thread to end.
func ReleaseRobustList() {}
