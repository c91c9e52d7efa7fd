package rdma

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/mcapool/mcapool/internal/mlock"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/internal/verbs"
	"github.com/mcapool/mcapool/mpool"
)

// refusal explains the errno of ibv_reg_mr. Most have several causes, so it asks
// the kernel and the device which one holds.
func refusal(errno error, domain verbs.Domain, mem []byte, access mpool.Access) error {
	call := fmt.Sprintf("ibv_reg_mr of %s for %v on %s", quantity.Bytes(len(mem)), access, domain.Device().Name)
	explain := func(kind error, format string, args ...any) error {
		return fmt.Errorf("%w: %s: %w: %s", kind, call, errno, fmt.Sprintf(format, args...))
	}
	from, to := mlock.PagesOf(mem)
	limit, exceeded := mlock.Pinned.Exceeds(int(to - from))
	is := func(e syscall.Errno) bool { return errors.Is(errno, e) }
	switch {
	case is(syscall.EFAULT), is(syscall.ENOMEM) && sys.AnyUnmapped(from, to):
		return explain(mpool.ErrInvalid, "the memory must be mapped, and for any right to write it must be writable and no shared mapping of a file on disk")
	case errors.Is(errno, mlock.ErrZeroLimit):
		return fmt.Errorf("%w: %s: %w", mpool.ErrNoMemory, call, errno)
	case is(syscall.ENOMEM) && exceeded:
		return explain(mpool.ErrNoMemory, "%s", limit)
	case is(syscall.EPERM), is(syscall.EACCES):
		return explain(mpool.ErrUnavailable, "a security policy forbids it, or the process has changed its user since it opened the device: allow the call, or open the pool afterwards")
	case errors.Is(errno, errors.ErrUnsupported):
		return fmt.Errorf("mpool: %s: %w: ask for fewer rights, or for memory that is not mapped from a DAX file", call, errno)
	}
	device, err := domain.Limits()
	switch {
	case verbs.Removed(err):
		return explain(mpool.ErrUnavailable, "the device has been removed or reset, which ended its keys: Finalize the pool, and open a new one")
	case is(syscall.EINVAL) && err == nil && uint64(len(mem)) > device.RegionSize:
		return explain(mpool.ErrInvalid, "the device registers at most %s at once: ask for less", quantity.Bytes(device.RegionSize))
	case is(syscall.EINVAL) && forkSafe() && os.Getenv("RDMAV_HUGEPAGES_SAFE") == "":
		return explain(mpool.ErrInvalid, "under RDMAV_FORK_SAFE, a part of a huge page needs RDMAV_HUGEPAGES_SAFE=1 too; for other memory, ask for fewer rights")
	case is(syscall.EINVAL):
		return explain(mpool.ErrInvalid, "compare the rights with what ibv_devinfo -v shows")
	case is(syscall.EAGAIN) && forkSafe():
		return explain(mpool.ErrNoMemory, "under RDMAV_FORK_SAFE each pin splits a mapping: unset it, or raise sysctl vm.max_map_count; otherwise %s", verbs.CgroupLimit)
	case is(syscall.EAGAIN):
		return explain(mpool.ErrNoMemory, "%s", verbs.CgroupLimit)
	case is(syscall.ENOMEM), is(syscall.ENOSPC), is(syscall.EBUSY):
		table := "its table of memory regions"
		if err == nil {
			table = fmt.Sprintf("its table of %d memory regions", device.Regions)
		}
		return explain(mpool.ErrNoMemory, "%s, so the device has filled %s or its DMA mappings, or the kernel lacks memory: "+
			"register fewer ranges, or use huge pages; see `rdma resource` and dmesg", limit, table)
	}
	return explain(mpool.ErrUnavailable, "see dmesg for the driver's reason")
}

// forkSafe reports whether the environment asks libibverbs to madvise what it registers.
func forkSafe() bool { return os.Getenv("RDMAV_FORK_SAFE") != "" || os.Getenv("IBV_FORK_SAFE") != "" }

// stillPinned explains the errno of ibv_dereg_mr.
func stillPinned(errno error, size int) error {
	remedy := "see dmesg for the driver's reason"
	if errors.Is(errno, syscall.EBUSY) || errors.Is(errno, syscall.EINVAL) { // drivers differ
		remedy = "unbind any memory window from them first"
	}
	return fmt.Errorf("%w: %s stay pinned: ibv_dereg_mr: %w: %s", mpool.ErrLeak, quantity.Bytes(size), errno, remedy)
}
