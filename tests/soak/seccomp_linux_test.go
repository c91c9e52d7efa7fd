package soak

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A call is a system call that the director makes fail. Plugins inherit their
// host's filter, so their calls fail too.
type call struct {
	name   string
	number uint32
	errnos []unix.Errno
	due    string // the scenario by whose end it must have failed

	only    func(args [6]uint64) bool // the uses that can fail, if not all
	runtime bool                      // Go and libc make it too, and cannot survive a failure
	unpins  bool                      // see "What only victims meet"
}

func errnos(e ...unix.Errno) []unix.Errno { return e }

var calls = [...]call{
	{name: "mmap", number: unix.SYS_MMAP, due: "anon-direct", errnos: errnos(unix.ENOMEM, unix.EAGAIN), runtime: true},
	{name: "munmap", number: unix.SYS_MUNMAP, due: "anon-direct", errnos: errnos(unix.ENOMEM), runtime: true},
	{name: "mremap", number: unix.SYS_MREMAP, due: "raw-segments", errnos: errnos(unix.ENOMEM), runtime: true},
	{name: "madvise", number: unix.SYS_MADVISE, due: "anon-bucket", errnos: errnos(unix.ENOMEM, unix.EAGAIN), runtime: true},
	{name: "mbind", number: unix.SYS_MBIND, due: "hugepage-explicit", errnos: errnos(unix.ENOMEM)},
	{name: "mlock", number: unix.SYS_MLOCK, due: "anon-mlock", errnos: errnos(unix.ENOMEM, unix.EAGAIN)},
	{name: "munlock", number: unix.SYS_MUNLOCK, due: "anon-mlock", errnos: errnos(unix.ENOMEM), unpins: true},
	{name: "ioctl", number: unix.SYS_IOCTL, due: "rdma", errnos: errnos(unix.ENOMEM, unix.EBUSY), unpins: true, only: func(args [6]uint64) bool {
		const rdmaVerbsIoctl = 0xc0181b01
		return uint32(args[1]) == rdmaVerbsIoctl
	}},
	{name: "openat", number: unix.SYS_OPENAT, due: "sm-file", errnos: errnos(unix.ENFILE, unix.ENOMEM)},
	{name: "memfd_create", number: unix.SYS_MEMFD_CREATE, due: "sm-memfd", errnos: errnos(unix.ENFILE, unix.ENOMEM)},
	{name: "ftruncate", number: unix.SYS_FTRUNCATE, due: "sm-file", errnos: errnos(unix.EIO, unix.EINTR)},
	{name: "fallocate", number: unix.SYS_FALLOCATE, due: "sm-file", errnos: errnos(unix.ENOSPC, unix.EIO, unix.EINTR, unix.EOPNOTSUPP)},
	{name: "fchmod", number: unix.SYS_FCHMOD, due: "sm-file", errnos: errnos(unix.EIO)},
	{name: "fcntl", number: unix.SYS_FCNTL, due: "sm-file", errnos: errnos(unix.ENOLCK), only: func(args [6]uint64) bool {
		return args[1] == unix.F_OFD_SETLK || args[1] == unix.F_OFD_GETLK
	}},
	{name: "pread", number: unix.SYS_PREAD64, due: "sm-file", errnos: errnos(unix.EIO)},
	{name: "fstat", number: unix.SYS_FSTAT, due: "sm-file", errnos: errnos(unix.ENOMEM)},
	{name: "fstatat", number: unix.SYS_NEWFSTATAT, due: "sm-file", errnos: errnos(unix.ENOMEM)},
	{name: "statfs", number: unix.SYS_STATFS, due: "sm-file", errnos: errnos(unix.EIO, unix.ENOMEM)},
	{name: "fstatfs", number: unix.SYS_FSTATFS, due: "sm-file", errnos: errnos(unix.EIO)},
	{name: "linkat", number: unix.SYS_LINKAT, due: "sm-file", errnos: errnos(unix.ENOSPC, unix.EIO)},
	{name: "unlinkat", number: unix.SYS_UNLINKAT, due: "sm-file", errnos: errnos(unix.EIO)},
	{name: "mkdirat", number: unix.SYS_MKDIRAT, due: "plugin-file", errnos: errnos(unix.ENOSPC)},
	{name: "pipe2", number: unix.SYS_PIPE2, due: "plugin-file", errnos: errnos(unix.ENFILE)},
	{name: "socketpair", number: unix.SYS_SOCKETPAIR, due: "plugin-file", errnos: errnos(unix.ENFILE)},
	{name: "sendmsg", number: unix.SYS_SENDMSG, due: "plugin-file", errnos: errnos(unix.ENOBUFS, unix.ENOMEM)},
	{name: "recvmsg", number: unix.SYS_RECVMSG, due: "plugin-file", errnos: errnos(unix.ENOMEM)},
	{name: "shmget", number: unix.SYS_SHMGET, due: "raw-segments", errnos: errnos(unix.ENOSPC, unix.ENOMEM)},
	{name: "shmat", number: unix.SYS_SHMAT, due: "raw-segments", errnos: errnos(unix.ENOMEM)},
}

// submit makes each of the calls, in all of this process's threads, wait for a
// verdict from whoever has the listener.
func submit() (listener int, err error) {
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH |
		unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	return installFilter(unix.SECCOMP_RET_USER_NOTIF, flags, calls[:]...)
}

func installFilter(action uint32, flags uintptr, calls ...call) (listener int, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// This shows the read itself, and ends with its program counter. Every call
	// through package syscall has the same one, and no call of the runtime's.
	self, err := os.ReadFile("/proc/thread-self/syscall")
	if err != nil {
		return 0, err
	}
	pc, err := strconv.ParseUint(strings.TrimSpace(string(self[strings.LastIndexByte(string(self), ' '):])), 0, 64)
	if err != nil {
		return 0, err
	}
	const numberAt, pcAt = 0, 8
	load := func(at uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: at}
	}
	skipUnless := func(value uint32, skip uint8) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: value, Jf: skip}
	}
	act := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
	allow := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}
	filter := []unix.SockFilter{load(numberAt)}
	for _, c := range calls {
		if c.runtime {
			filter = append(filter, skipUnless(c.number, 6), load(pcAt), skipUnless(uint32(pc), 3), load(pcAt+4), skipUnless(uint32(pc>>32), 1), act, allow)
		} else {
			filter = append(filter, skipUnless(c.number, 1), act)
		}
	}
	filter = append(filter, allow)

	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, fmt.Errorf("seccomp: %w", errno)
	}
	return int(fd), nil
}

// The kernel's seccomp_notif and seccomp_notif_resp.
type (
	question struct {
		id        uint64
		_, _      uint32
		number, _ uint32
		_         uint64
		args      [6]uint64
	}
	verdict struct {
		id    uint64
		_     int64
		errno int32
		flags uint32
	}
)

// odds gives each of the calls one chance in so many of failing, or none for 0.
type odds [len(calls)]int

// supervise answers a worker's calls until it and its descendants have ended.
func (d *director) supervise(listener int, victim bool, rng *rand.Rand) {
	defer func() { _ = unix.Close(listener) }()
	ioctl := func(request uintptr, arg unsafe.Pointer) bool {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), request, uintptr(arg))
		return errno == 0
	}
	// This only saves time, and needs Linux 6.6.
	_ = unix.IoctlSetInt(listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	for {
		ready := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, -1); err != nil && !errors.Is(err, unix.EINTR) || ready[0].Revents&unix.POLLHUP != 0 {
			return
		}
		var q question
		if ready[0].Revents&unix.POLLIN == 0 || !ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&q)) {
			continue // a signal has withdrawn the question
		}
		v := verdict{id: q.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
		i := slices.IndexFunc(calls[:], func(c call) bool { return c.number == q.number })
		if c, o := calls[i], d.odds.Load(); o != nil && o[i] > 0 && (victim || !c.unpins) && (c.only == nil || c.only(q.args)) {
			// A call that is seldom made has better odds, until it has failed often enough.
			if rng.IntN(min(o[i], 2+int(d.failed[i].Load())/4)) == 0 {
				v = verdict{id: q.id, errno: -int32(pick(rng, c.errnos...))}
			}
		}
		for !ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&v)) && ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&q.id)) {
			runtime.Gosched() // a signal to the director interrupted the answer
		}
		if v.errno != 0 {
			d.failed[i].Add(1)
		}
	}
}
