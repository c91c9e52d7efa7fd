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

// On macOS each mlock needs its own munlock, and ENOMEM never means the limit.
const macOS = runtime.GOOS == "darwin"

// On Linux one munlock undoes any number of mlocks, so the whole process counts
// its pins of each page here.
var locked struct {
	sync.Mutex
	pins      pageCounts
	byProgram pageCounts // 1 for a page that was locked before the first of its pins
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
	addPin(from, to)
	err := sys.Lock(mem)
	if err == nil {
		return Pinned{Bytes: mem}, nil
	}
	idle := dropPin(from, to)
	// Linux checks the limit, then marks pages as locked, and then faults them in.
	badMemory := errors.Is(err, syscall.ENOMEM) && (macOS || sys.AnyUnmapped(from, to) ||
		slices.ContainsFunc(idle, func(r [2]uintptr) bool { return sys.AnyMlocked(r[0], r[1]) }))
	if !macOS {
		_ = unlock(mem, idle) // a failed mlock may have locked a part, or nothing
	}
	if badMemory {
		return Pinned{}, fmt.Errorf("%w: mlock of %s at %#x: %w: the memory must be mapped and readable, and a file must be able to back its part",
			mpool.ErrInvalid, quantity.Bytes(len(mem)), raw.Addr(mem), err)
	}
	if errors.Is(err, syscall.ENOMEM) || errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.EAGAIN) {
		return Pinned{}, fmt.Errorf("%w: mlock of %s: %w: the memlock limit is %s, of which pools have locked %s: raise it with ulimit -l, or grant CAP_IPC_LOCK",
			mpool.ErrNoMemory, quantity.Bytes(len(mem)), err, sys.MemlockLimit(), quantity.Bytes(locked.pins.total()))
	}
	return Pinned{}, sys.Failed(err, "mlock of %s", quantity.Bytes(len(mem)))
}

func (mlock) Unpin(p Pinned) error {
	locked.Lock()
	defer locked.Unlock()
	from, to := pagesOf(p.Bytes)
	idle := dropPin(from, to)
	if macOS && from < to {
		idle = [][2]uintptr{{from, to}}
	}
	return unlock(p.Bytes, idle)
}

// addPin comes before the mlock, which would hide the program's own.
func addPin(from, to uintptr) {
	for _, fresh := range locked.pins.where(from, to, 0) {
		if !sys.AnyMlocked(fresh[0], fresh[1]) {
			continue
		}
		// The kernel tells whether any page is locked, and not whether all are.
		for at, page := fresh[0], uintptr(sys.PageSize); at < fresh[1]; at += page {
			if sys.AnyMlocked(at, at+page) {
				locked.byProgram.add(at, at+page, 1)
			}
		}
	}
	locked.pins.add(from, to, 1)
}

// dropPin returns the parts of [from, to) that nobody wants locked any longer.
func dropPin(from, to uintptr) (idle [][2]uintptr) {
	locked.pins.add(from, to, -1)
	for _, unpinned := range locked.pins.where(from, to, 0) {
		idle = append(idle, locked.byProgram.where(unpinned[0], unpinned[1], 0)...)
		for _, kept := range locked.byProgram.where(unpinned[0], unpinned[1], 1) {
			locked.byProgram.add(kept[0], kept[1], -1)
		}
	}
	return idle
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

func (c pageCounts) search(addr uintptr) (i int, found bool) {
	return slices.BinarySearchFunc(c, addr, func(s pageCount, addr uintptr) int { return cmp.Compare(s.from, addr) })
}

// split makes a step start at addr, and returns its index.
func (c *pageCounts) split(addr uintptr) int {
	i, found := c.search(addr)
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

// add changes the count of [from, to).
func (c *pageCounts) add(from, to uintptr, delta int) {
	if from == to {
		return
	}
	first, last := c.split(from), c.split(to)
	for i := first; i < last; i++ {
		(*c)[i].pins += delta
	}
	for _, i := range [...]int{last, first} {
		if (*c)[i].pins == c.before(i) {
			*c = slices.Delete(*c, i, i+1)
		}
	}
}

// where returns the parts of [from, to) that have the given count.
func (c pageCounts) where(from, to uintptr, pins int) (parts [][2]uintptr) {
	for i, _ := c.search(from + 1); from < to; i++ {
		end := to
		if i < len(c) {
			end = min(to, c[i].from)
		}
		if c.before(i) == pins {
			parts = append(parts, [2]uintptr{from, end})
		}
		from = end
	}
	return parts
}

func (c pageCounts) total() (bytes int) {
	for i := 1; i < len(c); i++ {
		if c[i-1].pins > 0 {
			bytes += int(c[i].from - c[i-1].from)
		}
	}
	return bytes
}
