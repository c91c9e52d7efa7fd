package base

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"syscall"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// Mlock returns the registrar that keeps pages in RAM. Its keys are zero, and
// remote access is [errors.ErrUnsupported].
func Mlock() Registrar { return mlock{} }

type mlock struct{}

// On macOS each mlock needs its own munlock.
const mlockNests = runtime.GOOS == "darwin"

// On Linux one munlock undoes any number of mlocks, so the whole process counts
// its pins of each page here.
var locked struct {
	sync.Mutex
	pageCounts
}

func (mlock) Pin(mem []byte, access mpool.Access) (Pinned, error) {
	if access&^mpool.LocalWrite != 0 {
		return Pinned{}, fmt.Errorf("mpool: %w: access %v needs keys, and mlock makes none: set registrar to rdma", errors.ErrUnsupported, access)
	}
	if err := sys.Mappable(); err != nil || len(mem) == 0 {
		return Pinned{}, err
	}
	locked.Lock()
	defer locked.Unlock()
	from, to := pagesOf(mem)
	locked.add(from, to, 1)
	err := sys.Lock(mem)
	if err == nil {
		return Pinned{Bytes: mem}, nil
	}
	if idle := locked.add(from, to, -1); !mlockNests {
		_ = unlock(mem, idle) // a failed mlock may have locked a part, or nothing
	}
	if errors.Is(err, syscall.ENOMEM) || errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.EAGAIN) {
		return Pinned{}, fmt.Errorf("%w: mlock of %s: %w: the memlock limit is %s, of which pools have locked %s: raise it with ulimit -l, or grant CAP_IPC_LOCK",
			mpool.ErrNoMemory, quantity.Bytes(len(mem)), err, sys.MemlockLimit(), quantity.Bytes(locked.total()))
	}
	return Pinned{}, sys.Failed(err, "mlock of %s", quantity.Bytes(len(mem)))
}

func (mlock) Unpin(p Pinned) error {
	locked.Lock()
	defer locked.Unlock()
	from, to := pagesOf(p.Bytes)
	idle := locked.add(from, to, -1)
	if mlockNests && from < to {
		idle = [][2]uintptr{{from, to}}
	}
	return unlock(p.Bytes, idle)
}

// unlock unlocks some ranges of the pages of mem.
func unlock(mem []byte, ranges [][2]uintptr) error {
	start, end := raw.Addr(mem), raw.Addr(mem)+uintptr(len(mem))
	var errs []error
	for _, idle := range ranges {
		// The kernel widens the range to whole pages.
		part := mem[max(idle[0], start)-start : min(idle[1], end)-start]
		if err := sys.Unlock(part); err != nil {
			errs = append(errs, fmt.Errorf("%w: munlock: %w: deregister memory before unmapping it", mpool.ErrInvalid, err))
		}
	}
	return errors.Join(errs...)
}

func pagesOf(mem []byte) (from, to uintptr) {
	page := uintptr(sys.PageSize)
	if len(mem) == 0 {
		return 0, 0
	}
	return raw.Addr(mem) &^ (page - 1), sys.RoundUp(raw.Addr(mem)+uintptr(len(mem)), page)
}

// pageCounts is a step function of the address, as its steps in order.
type pageCounts []pageCount

type pageCount struct {
	from uintptr
	pins int
}

// split makes a step start at addr, and returns its index.
func (c *pageCounts) split(addr uintptr) int {
	i, found := slices.BinarySearchFunc(*c, addr, func(s pageCount, addr uintptr) int { return cmp.Compare(s.from, addr) })
	if !found {
		*c = slices.Insert(*c, i, pageCount{addr, c.before(i)})
	}
	return i
}

func (c pageCounts) before(i int) int {
	if i == 0 {
		return 0
	}
	return c[i-1].pins
}

// add changes the count of [from, to), and returns the parts that fall to zero.
func (c *pageCounts) add(from, to uintptr, delta int) (idle [][2]uintptr) {
	if from == to {
		return nil
	}
	first, last := c.split(from), c.split(to)
	for i := first; i < last; i++ {
		if (*c)[i].pins += delta; (*c)[i].pins == 0 {
			idle = append(idle, [2]uintptr{(*c)[i].from, (*c)[i+1].from})
		}
	}
	for _, i := range [...]int{last, first} {
		if (*c)[i].pins == c.before(i) {
			*c = slices.Delete(*c, i, i+1)
		}
	}
	return idle
}

func (c pageCounts) total() (bytes int) {
	for i := 1; i < len(c); i++ {
		if c[i-1].pins > 0 {
			bytes += int(c[i].from - c[i-1].from)
		}
	}
	return bytes
}
