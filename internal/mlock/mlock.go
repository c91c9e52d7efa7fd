// Package mlock locks pages in RAM, for pins that may overlap each other and the
// program's own locks.
package mlock

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sort"
	"sync"
	"syscall"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// On macOS each mlock needs its own munlock, and ENOMEM never means the limit.
const macOS = runtime.GOOS == "darwin"

// On Linux one munlock undoes any number of mlocks, so the whole process counts
// its pins of each page here.
var locked struct {
	sync.Mutex
	pins      pageCounts
	byProgram pageCounts // 1 for a page that was locked before the first of its pins
}

// Lock adds a pin to mem's pages.
func Lock(mem []byte) error {
	if err := sys.Mappable(); err != nil || len(mem) == 0 {
		return err
	}
	locked.Lock()
	defer locked.Unlock()
	from, to := pagesOf(mem)
	addPin(from, to)
	err := sys.Lock(mem)
	if err == nil {
		return nil
	}
	idle := dropPin(from, to)
	defer forgetProgramsLocks(from, to)
	// Linux checks the limit, then marks pages as locked, and then faults them in.
	badMemory := errors.Is(err, syscall.ENOMEM) && (macOS || sys.AnyUnmapped(from, to) ||
		slices.ContainsFunc(idle, func(r [2]uintptr) bool { return sys.AnyMlocked(r[0], r[1]) }))
	if !macOS {
		_ = unlock(mem, idle) // a failed mlock may have locked a part, or nothing
	}
	if badMemory {
		return fmt.Errorf("%w: mlock of %s at %#x: %w: the memory must be mapped and readable, and a file must be able to back its part",
			mpool.ErrInvalid, quantity.Bytes(len(mem)), raw.Addr(mem), err)
	}
	if errors.Is(err, syscall.ENOMEM) || errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.EAGAIN) {
		return fmt.Errorf("%w: mlock of %s: %w: the memlock limit is %s, of which pools have locked %s: "+
			"raise it with ulimit -l, or grant CAP_IPC_LOCK; if it is ample, raise vm.max_map_count",
			mpool.ErrNoMemory, quantity.Bytes(len(mem)), err, sys.MemlockLimit(), quantity.Bytes(locked.pins.total()))
	}
	return sys.Failed(err, "mlock of %s", quantity.Bytes(len(mem)))
}

// Unlock undoes one Lock.
func Unlock(mem []byte) error {
	locked.Lock()
	defer locked.Unlock()
	from, to := pagesOf(mem)
	idle := dropPin(from, to)
	if macOS && from < to {
		idle = [][2]uintptr{{from, to}}
	}
	defer forgetProgramsLocks(from, to)
	switch err := unlock(mem, idle); {
	case err == nil:
		return nil
	case macOS || sys.AnyUnmapped(from, to):
		return fmt.Errorf("%w: munlock: %w: deregister memory before unmapping it", mpool.ErrInvalid, err)
	default:
		locked.pins.add(from, to, 1) // the pages are still locked
		return sys.Failed(err, "munlock, which may need a higher vm.max_map_count")
	}
}

// addPin comes before the mlock, which would hide the program's own.
func addPin(from, to uintptr) {
	for _, fresh := range locked.pins.where(from, to, 0) {
		// The kernel tells whether any page is locked, and not whether all are.
		page := uintptr(sys.PageSize)
		for at := fresh[0]; at < fresh[1]; at += page {
			if !sys.AnyMlocked(at, at+page) {
				if !sys.AnyMlocked(at, fresh[1]) {
					break
				}
				at += page * uintptr(sort.Search(int((fresh[1]-at)/page)-1, func(i int) bool { return sys.AnyMlocked(at, at+uintptr(i+1)*page) }))
			}
			locked.byProgram.add(at, at+page, 1)
		}
	}
	locked.pins.add(from, to, 1)
}

// dropPin returns the parts of [from, to) that nobody wants locked any longer.
func dropPin(from, to uintptr) (idle [][2]uintptr) {
	locked.pins.add(from, to, -1)
	for _, unpinned := range locked.pins.where(from, to, 0) {
		idle = append(idle, locked.byProgram.where(unpinned[0], unpinned[1], 0)...)
	}
	return idle
}

// forgetProgramsLocks drops what is known of the pages that no longer have a pin.
func forgetProgramsLocks(from, to uintptr) {
	for _, unpinned := range locked.pins.where(from, to, 0) {
		for _, kept := range locked.byProgram.where(unpinned[0], unpinned[1], 1) {
			locked.byProgram.add(kept[0], kept[1], -1)
		}
	}
}

// unlock unlocks some ranges of the pages of mem.
func unlock(mem []byte, ranges [][2]uintptr) error {
	start, end := raw.Addr(mem), raw.Addr(mem)+uintptr(len(mem))
	var errs []error
	for _, idle := range ranges {
		// The kernel widens the range to whole pages.
		part := mem[max(idle[0], start)-start : min(idle[1], end)-start]
		errs = append(errs, sys.Unlock(part))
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
