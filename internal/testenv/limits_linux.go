package testenv

import (
	"os"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// LimitMemlock puts this process under a memlock limit. Root acts as another user
// until the test ends. The call belongs in [InOwnProcess].
func LimitMemlock(tb testing.TB, bytes uint64) {
	tb.Helper()
	const nobody = 65534
	var limit unix.Rlimit
	Must(tb, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit))
	Must(tb, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: bytes, Max: max(bytes, limit.Max)}))
	if os.Geteuid() == 0 {
		Must(tb, syscall.Seteuid(nobody))
		tb.Cleanup(func() { Must(tb, syscall.Seteuid(0)) })
	}
}

// LowerLimit sets a soft limit of this process until restore is called, or else until
// the test ends. The call belongs in [InOwnProcess].
func LowerLimit(tb testing.TB, resource int, to uint64) (restore func()) {
	tb.Helper()
	var was unix.Rlimit
	Must(tb, unix.Getrlimit(resource, &was))
	Must(tb, unix.Setrlimit(resource, &unix.Rlimit{Cur: to, Max: was.Max}))
	restore = sync.OnceFunc(func() { Must(tb, unix.Setrlimit(resource, &was)) })
	tb.Cleanup(restore)
	return restore
}
