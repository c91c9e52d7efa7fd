//go:build cgo

package rdma_test

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/rdma"
)

// withFakeVerbs runs body in a process whose libibverbs is the fake one.
func withFakeVerbs(t *testing.T, body func()) {
	t.Helper()
	if testenv.Role() == "" {
		testenv.FakeVerbs(t)
		t.Setenv("MPOOL_RDMA_DEVICE", "ib0")
	}
	testenv.InOwnProcess(t, body)
}

// fail makes a call of the fake library fail until the test ends.
func fail(t *testing.T, call string, errno unix.Errno) {
	t.Helper()
	t.Setenv("FAIL_"+call, strconv.Itoa(int(errno)))
}

// wantRemedy is WantError for an error that must have this remedy, and none that belongs to another cause.
func wantRemedy(t *testing.T, err, kind error, remedy string) {
	t.Helper()
	testenv.WantError(t, err, kind, remedy)
	for _, other := range []string{"ulimit -l", "memory window", "read and write /dev", "destroy its queue pairs"} {
		if other != remedy && strings.Contains(err.Error(), other) {
			t.Errorf("the advice %q does not fit: %v", other, err)
		}
	}
}

func TestEachRefusalToRegisterNamesItsOwnCause(t *testing.T) {
	withFakeVerbs(t, func() {
		pool, mem := open(t, ""), mapPages(t, 65*mib, unix.PROT_READ)
		for _, c := range []struct {
			name, variable string
			errno          unix.Errno
			size           int
			kind           error
			remedy         string
		}{
			{"FullTable", "", unix.ENOMEM, 1, mpool.ErrNoMemory, "table of 1234 memory regions"},
			{"NoIndex", "", unix.ENOSPC, 1, mpool.ErrNoMemory, "register fewer ranges"},
			{"Cgroup", "", unix.EAGAIN, 1, mpool.ErrNoMemory, "rdma.max"},
			{"Mappings", "RDMAV_FORK_SAFE", unix.EAGAIN, 1, mpool.ErrNoMemory, "vm.max_map_count"},
			{"Policy", "", unix.EPERM, 1, mpool.ErrUnavailable, "security policy"},
			{"OtherUser", "", unix.EACCES, 1, mpool.ErrUnavailable, "changed its user"},
			{"TooLarge", "", unix.EINVAL, 65 * mib, mpool.ErrInvalid, "at most 64 MiB"},
			{"Rights", "", unix.EOPNOTSUPP, 1, errors.ErrUnsupported, "fewer rights"},
			{"Removed", "FAIL_removed", unix.EIO, 1, mpool.ErrUnavailable, "removed or reset"},
			{"Firmware", "", unix.EIO, 1, mpool.ErrUnavailable, "dmesg"},
		} {
			t.Run(c.name, func(t *testing.T) {
				fail(t, "ibv_reg_mr", c.errno)
				if c.variable != "" {
					t.Setenv(c.variable, "1")
				}
				wantRemedy(t, errOf(pool.Register(mem[:c.size], 0)), c.kind, c.remedy)
			})
		}
	})
}

func TestTheMemlockLimitIsBlamedOnlyWhereItAppliesAndIsReached(t *testing.T) {
	withFakeVerbs(t, func() {
		const limit = 64 << 10
		pool, mem := open(t, ""), mapPages(t, 2*limit, unix.PROT_READ)
		fail(t, "ibv_reg_mr", unix.ENOMEM)
		testenv.Must(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: limit, Max: limit}))
		if exempt := unix.Mlock(mem) == nil; exempt {
			wantRemedy(t, errOf(pool.Register(mem, 0)), mpool.ErrNoMemory, "no memlock limit applies")
		}
		testenv.LimitMemlock(t, limit)
		wantRemedy(t, errOf(pool.Register(mem[:limit], 0)), mpool.ErrNoMemory, "leaves room")
		wantRemedy(t, errOf(pool.Register(mem[1:][:limit], 0)), mpool.ErrNoMemory, "ulimit -l") // a page more
		testenv.LimitMemlock(t, 0)
		fail(t, "ibv_reg_mr", unix.EPERM)
		wantRemedy(t, errOf(pool.Register(mem, 0)), mpool.ErrNoMemory, "ulimit -l")
	})
}

func TestEachFailureToOpenOrEndNamesItsOwnCause(t *testing.T) {
	withFakeVerbs(t, func() {
		for _, c := range []struct {
			call   string
			errno  unix.Errno
			kind   error
			remedy string
		}{
			{"ibv_open_device", unix.EACCES, mpool.ErrUnavailable, "read and write /dev"},
			{"ibv_open_device", unix.EAGAIN, mpool.ErrUnavailable, "rdma.max"},
			{"ibv_open_device", unix.EMFILE, mpool.ErrUnavailable, "ulimit -n"},
			{"ibv_alloc_pd", unix.EAGAIN, mpool.ErrUnavailable, "rdma.max"},
			{"ibv_dereg_mr", unix.EBUSY, mpool.ErrLeak, "memory window"},
			{"ibv_dereg_mr", unix.EINVAL, mpool.ErrLeak, "memory window"},
			{"ibv_dereg_mr", unix.EIO, mpool.ErrLeak, "dmesg"}, // from a device that still answers
			{"ibv_dealloc_pd", unix.EBUSY, mpool.ErrLeak, "destroy its queue pairs"},
			{"ibv_dealloc_pd", unix.EIO, mpool.ErrLeak, "dmesg"},
		} {
			t.Run(c.call+"/"+unix.ErrnoName(c.errno), func(t *testing.T) {
				fail(t, c.call, c.errno)
				pool, err := rdma.Open(rdma.Options{Device: "ib0"})
				if err == nil {
					err = errors.Join(pool.Deregister(register(t, pool, make([]byte, 100), 0).key), pool.Finalize())
				}
				wantRemedy(t, err, c.kind, c.remedy)
			})
		}
	})
}

func TestAPoolEndsCleanlyAfterItsDeviceIsRemoved(t *testing.T) {
	withFakeVerbs(t, func() {
		for _, lifecycle := range lifecycles {
			pool, err := configure("components=rdma " + lifecycle)
			testenv.Must(t, err)
			b, err := pool.Alloc(payload, 0)
			testenv.Must(t, err)
			target := register(t, pool, b.Bytes(), mpool.RemoteWrite)
			t.Setenv("FAIL_removed", "1")
			testenv.Must(t, errors.Join(pool.Deregister(target.key), pool.Free(b), pool.Finalize(), os.Unsetenv("FAIL_removed")))
		}
	})
}
