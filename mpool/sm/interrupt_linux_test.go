package sm_test

import (
	"errors"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/mpool/sm/segment"
)

// watchFileCalls has the kernel ask the returned descriptor about each of this
// thread's calls on files, for as long as the thread lives.
func watchFileCalls() (listener int, err error) {
	const number, secondArgument = 0, 24 // in struct seccomp_data
	load := func(at uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: at}
	}
	unless := func(value uint32, skip uint8) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: value, Jf: skip}
	}
	ask := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF}
	filter := []unix.SockFilter{load(number)}
	for _, call := range []uint32{unix.SYS_OPENAT, unix.SYS_LINKAT, unix.SYS_UNLINKAT, unix.SYS_FSTAT, unix.SYS_STATFS, unix.SYS_FSTATFS, unix.SYS_FALLOCATE} {
		filter = append(filter, unless(call, 1), ask)
	}
	filter = append(filter,
		unless(unix.SYS_FCNTL, 5), load(secondArgument), unless(unix.F_OFD_SETLK, 1), ask, unless(unix.F_OFD_GETLK, 1), ask,
		unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW})
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, errno
	}
	return int(fd), nil
}

// answer fails the next watched call with EINTR or lets it go on, and reports
// whether there was one.
func answer(listener int, interrupt bool) bool {
	ready := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
	if _, err := unix.Poll(ready, 10); err != nil || ready[0].Revents&unix.POLLIN == 0 {
		return false
	}
	var question [10]uint64 // struct seccomp_notif, which starts with an id
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&question))); errno != 0 {
		return false
	}
	reply := struct {
		id, value    uint64
		errno, flags int32
	}{id: question[0], flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	if interrupt {
		reply.errno, reply.flags = -int32(unix.EINTR), 0
	}
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&reply)))
	return errno == 0
}

// interrupted runs body on a thread whose every other call on a file fails with EINTR.
func interrupted(t *testing.T, body func() error) {
	t.Helper()
	var listener int
	results := make(chan error, 1)
	go func() {
		runtime.LockOSThread() // for good, so that the filter ends with the goroutine
		var err error
		listener, err = watchFileCalls()
		if results <- err; err == nil {
			results <- body()
		}
	}()
	if err := <-results; err != nil {
		testenv.Missing(t, "seccomp's notifications (%v): use Linux 5.5 or later", err)
	}
	defer func() { testenv.Must(t, unix.Close(listener)) }()
	calls := 0
	for len(results) == 0 {
		if answer(listener, calls%2 == 0) {
			calls++
		}
	}
	if testenv.Must(t, <-results); calls == 0 {
		t.Error("no call was interrupted")
	}
}

func TestAPoolOutlastsInterruptedSystemCalls(t *testing.T) {
	options := sm.Options{Dir: dirLeftEmpty(t), Size: 1 << 20, OnDemand: true}
	interrupted(t, func() error {
		creator, err := sm.Open(options)
		if err != nil {
			return err
		}
		peer, err := sm.Open(options)
		if err != nil {
			return errors.Join(err, creator.Finalize())
		}
		b, err := peer.Alloc(64, 0)
		return errors.Join(err, peer.Free(b), mpool.Trim(creator), peer.Finalize(), creator.Finalize())
	})
}

func TestARawSegmentOutlastsInterruptedSystemCalls(t *testing.T) {
	options := segment.Options{Dir: dirLeftEmpty(t), DataSize: 1 << 20}
	interrupted(t, func() error {
		s, err := segment.Create(options)
		if err != nil {
			return err
		}
		return s.Close()
	})
}
