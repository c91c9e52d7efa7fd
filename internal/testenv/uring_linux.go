package testenv

import (
	"testing"

	"golang.org/x/sys/unix"
)

// NeedIOUring is for a test that needs io_uring, which containers often forbid.
func NeedIOUring(tb testing.TB) {
	tb.Helper()
	// A kernel that allows the call gets as far as its nil argument.
	if _, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 1, 0, 0); errno != unix.EFAULT {
		Missing(tb, "io_uring (%v): allow it in seccomp and kernel.io_uring_disabled", errno)
	}
}
