package mlock

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/internal/topology"
)

// RaiseLimit is the remedy for the memlock limit.
const RaiseLimit = "raise it with ulimit -l, LimitMEMLOCK= under systemd or docker run --ulimit memlock=-1, or grant CAP_IPC_LOCK"

// A Counter is one of the kernel's totals for a process. Each is held against the
// memlock limit on its own, and includes what the program took without a pool.
type Counter struct{ field, verb string }

// The totals of mlock and of RDMA devices.
var (
	Locked = Counter{"\nVmLck:", "locked"}
	Pinned = Counter{"\nVmPin:", "pinned"}
)

// Exceeds reports whether the memlock limit refuses so many more bytes, which it
// assumes where the total cannot be read. The text gives the figures, and the
// remedy if it does.
func (c Counter) Exceeds(bytes int) (text string, exceeds bool) {
	limit, applies := Limit()
	if !applies {
		return "no memlock limit applies", false
	}
	text = "the memlock limit is " + quantity.Bytes(limit)
	if kib := topology.Field("/proc/self/status", c.field, -1); kib >= 0 {
		text += fmt.Sprintf(", and this process has %s %s", c.verb, quantity.Bytes(kib<<10))
		if kib<<10+bytes <= limit {
			return text + ", which leaves room", false
		}
	}
	if runtime.GOOS != "linux" {
		return text + ": raise it with ulimit -l", true
	}
	return text + ": " + RaiseLimit, true
}

// ErrZeroLimit is why the kernel answers a pin with EPERM.
var ErrZeroLimit = errors.New("the memlock limit is 0 bytes: " + RaiseLimit)

// Try calls pin, and adds [ErrZeroLimit] to an EPERM that has that cause. It tries again
// before it leaves the blame to a sandbox, since the limit may have just been raised.
func Try(pin func() error) (err error) {
	for range 2 {
		if err = pin(); !errors.Is(err, syscall.EPERM) {
			break
		}
		if limit, applies := Limit(); applies && limit == 0 {
			return fmt.Errorf("%w: %w", err, ErrZeroLimit)
		}
	}
	return err
}

// PagesOf returns the whole pages that mem touches, which is what the kernel counts.
func PagesOf(mem []byte) (from, to uintptr) {
	page := uintptr(sys.PageSize)
	if len(mem) == 0 {
		return 0, 0
	}
	return raw.Addr(mem) &^ (page - 1), sys.RoundUp(raw.Addr(mem)+uintptr(len(mem)), page)
}
