package testenv

import (
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Refusal makes a system call fail, if one of its arguments lies in a range.
type Refusal struct {
	Call     uint32
	Argument int
	From, To uint32 // both included; zero for any
	Errno    unix.Errno
}

// Refuse puts a seccomp filter on this process and its descendants, for good: see [InOwnProcess].
func Refuse(tb testing.TB, refusals ...Refusal) {
	tb.Helper()
	const numberAt, argumentsAt = 0, 16 // in struct seccomp_data
	var filter []unix.SockFilter
	for _, r := range refusals {
		if r.To == 0 {
			r.To = ^uint32(0)
		}
		filter = append(filter,
			unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: numberAt},
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: r.Call, Jf: 4},
			unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: uint32(argumentsAt + 8*r.Argument)},
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JGE, K: r.From, Jf: 2},
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JGT, K: r.To, Jt: 1},
			unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(r.Errno)})
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW})
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	Must(tb, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); errno != 0 || thread != 0 {
		tb.Fatalf("seccomp: %v, for thread %d", errno, thread)
	}
}

// OnOldestKernel is [InOwnProcess] under a filter that hides what came after Linux 4.18.
func OnOldestKernel(t *testing.T, body func()) {
	t.Helper()
	InOwnProcess(t, func() {
		const preferredMany, membarrierRseq = 5, 1 << 7
		refusals := []Refusal{
			{unix.SYS_MADVISE, 2, unix.MADV_COLD, 99, unix.EINVAL},
			{unix.SYS_MBIND, 2, preferredMany, 99, unix.EINVAL},
			{unix.SYS_MEMBARRIER, 0, membarrierRseq, 0, unix.EINVAL},
			{unix.SYS_MEMFD_CREATE, 1, unix.MFD_NOEXEC_SEAL, 0xff, unix.EINVAL},
			{unix.SYS_WAITID, 0, unix.P_PIDFD, unix.P_PIDFD, unix.EINVAL},
		}
		// Every later call has a number from here on, on all architectures.
		for call := uint32(unix.SYS_PIDFD_SEND_SIGNAL); call < 512; call++ {
			refusals = append(refusals, Refusal{Call: call, Errno: unix.ENOSYS})
		}
		Refuse(t, refusals...)
		body()
	})
}
