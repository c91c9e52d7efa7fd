package sys

import (
	"math"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Without FUTEX_PRIVATE_FLAG, a futex in a shared mapping works across processes.
const (
	futexWait       = 0
	futexWake       = 1
	futexCmpRequeue = 4
	futexWakeOp     = 5
	futexPrivate    = 128
)

// FutexWait sleeps while the 32-bit word at addr equals seen, until FutexWake or
// the timeout. It may return early, so callers look again whatever happened.
func FutexWait(addr uintptr, seen uint32, timeout time.Duration) {
	limit := unix.NsecToTimespec(int64(timeout))
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, addr, futexWait, uintptr(seen), uintptr(unsafe.Pointer(&limit)), 0, 0)
}

// FutexWake wakes all who wait on addr. It is harmless if addr is unmapped.
func FutexWake(addr uintptr) {
	_, _, _ = unix.Syscall(unix.SYS_FUTEX, addr, futexWake, math.MaxInt32)
}

// Yield lets another thread have this processor, if one waits for it.
func Yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
