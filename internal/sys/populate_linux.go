package sys

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/raw"
)

// Populate faults mem in for writing, under the mapping's NUMA policy, and changes no byte.
// The error is a bare errno: ENOSPC where a store would have raised SIGBUS. A failure may
// leave a part populated. Only a fatal signal interrupts it.
func Populate(mem []byte, pageSize int) error {
	return populate(mem, pageSize, unix.MADV_POPULATE_WRITE, rewriteWord)
}

// PopulateRead is Populate for reading, which gives private memory no pages.
func PopulateRead(mem []byte, pageSize int) error {
	return populate(mem, pageSize, unix.MADV_POPULATE_READ, readWord)
}

// rewriteWord has the kernel add zero to a word, atomically.
func rewriteWord(at uintptr) unix.Errno {
	const addZero = 1 << 28 // FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)
	var unwatched uint32
	_, _, errno := unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&unwatched)), futexWakeOp|futexPrivate, 0, 0, at, addZero)
	return errno
}

// readWord has the kernel compare a word with zero.
func readWord(at uintptr) unix.Errno {
	var unwatched uint32
	_, _, errno := unix.Syscall6(unix.SYS_FUTEX, at, futexCmpRequeue|futexPrivate, 0, 0, uintptr(unsafe.Pointer(&unwatched)), 0)
	if errno == unix.EAGAIN { // they differ
		return 0
	}
	return errno
}

// populate has the kernel touch a word of each page where it lacks the advice, as before
// Linux 5.14. A futex call that cannot get the page fails, where this process would get a signal.
func populate(mem []byte, pageSize, advice int, touch func(at uintptr) unix.Errno) error {
	err := unix.Madvise(mem, advice)
	if err != nil && !errors.Is(err, unix.EFAULT) && !ResourceFailure(err) && !knows(advice) {
		err = nil
		for at := 0; at < len(mem) && err == nil; at += pageSize {
			if errno := touch(raw.Addr(mem[at:])); errno != 0 {
				err = errno
			}
		}
	}
	if errors.Is(err, unix.EFAULT) {
		return unix.ENOSPC
	}
	return err
}

func knows(advice int) bool {
	_, _, errno := unix.Syscall(unix.SYS_MADVISE, 0, 0, uintptr(advice))
	return errno == 0
}
