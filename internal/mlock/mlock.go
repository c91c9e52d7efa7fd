// Package mlock locks pages in RAM, for pins that may overlap each other and the
// program's own locks. It also tells whether the memlock limit is why a pin failed.
package mlock

import (
	"errors"
	"fmt"
	"runtime"
	"sort"
	"sync"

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

// Available says why no page could ever be locked here, as under a seccomp filter. A
// limit that is too low is left for Lock to report.
func Available() error {
	page, err := sys.MapPrivate(sys.PageSize, sys.PageSize)
	if err != nil {
		return sys.Mappable()
	}
	if err = Lock(page); err == nil {
		err = Unlock(page)
	}
	if !errors.Is(err, mpool.ErrUnavailable) || sys.ResourceFailure(err) {
		err = nil
	}
	return errors.Join(err, sys.Unmap(page))
}

// Lock adds a pin to mem's pages.
func Lock(mem []byte) error {
	if err := sys.Mappable(); err != nil || len(mem) == 0 {
		return err
	}
	locked.Lock()
	defer locked.Unlock()
	from, to := PagesOf(mem)
	addPin(from, to)
	err := Try(func() error { return sys.Lock(mem) })
	if err == nil {
		return nil
	}
	idle := dropPin(from, to)
	defer forgetProgramsLocks(from, to)
	faulted := failedToFault(idle, to)
	if !macOS {
		_ = unlock(mem, idle) // a failed mlock may have locked a part, or nothing
	}
	return refusal(err, mem, idle, faulted)
}

// Unlock undoes one Lock.
func Unlock(mem []byte) error {
	locked.Lock()
	defer locked.Unlock()
	from, to := PagesOf(mem)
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
