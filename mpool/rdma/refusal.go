package rdma

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/internal/topology"
	"github.com/mcapool/mcapool/mpool"
)

// refusal explains the errno of ibv_reg_mr.
func refusal(errno error, device string, size int, access mpool.Access) error {
	call := fmt.Sprintf("ibv_reg_mr of %s for %v on %s", quantity.Bytes(size), access, device)
	switch {
	case errors.Is(errno, syscall.ENOMEM), errors.Is(errno, syscall.EPERM): // EPERM is a limit of 0
		return fmt.Errorf("%w: %s: %w: the memlock limit is %s, and this process has pinned %s: "+
			"raise it with ulimit -l, LimitMEMLOCK= under systemd or docker run --ulimit memlock=-1, or grant CAP_IPC_LOCK",
			mpool.ErrNoMemory, call, errno, sys.MemlockLimit(), pinnedByProcess())
	case errors.Is(errno, syscall.EFAULT):
		return fmt.Errorf("%w: %s: %w: the memory must be mapped, and for any right to write it must be writable and no shared mapping of a file on disk",
			mpool.ErrInvalid, call, errno)
	case errors.Is(errno, syscall.EINVAL):
		return fmt.Errorf("%w: %s: %w: compare the size and the rights with what ibv_devinfo -v shows", mpool.ErrInvalid, call, errno)
	case errors.Is(errno, errors.ErrUnsupported):
		return fmt.Errorf("mpool: %s: %w: ask for fewer rights", call, errno)
	}
	return fmt.Errorf("%w: %s: %w", mpool.ErrUnavailable, call, errno)
}

// pinnedByProcess asks the kernel, whose count is the one held against the limit
// and includes what the program registered without a pool.
func pinnedByProcess() string {
	kib := topology.Field("/proc/self/status", "\nVmPin:", -1)
	if kib < 0 {
		return "an unknown amount"
	}
	return quantity.Bytes(kib << 10)
}
