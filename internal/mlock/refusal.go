package mlock

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/internal/sys/stdio"
	"github.com/mcapool/mcapool/internal/topology"
	"github.com/mcapool/mcapool/mpool"
)

// failedToFault reports whether an mlock that has just failed got as far as the pages.
// Linux checks the limit, marks the mappings as locked in order, and then faults them in.
// Fresh is the parts that were not locked before, and to is the end of the range.
func failedToFault(fresh [][2]uintptr, to uintptr) bool {
	return slices.ContainsFunc(fresh, func(r [2]uintptr) bool { return sys.AnyMlocked(r[0], r[1]) }) &&
		sys.AnyMlocked(to-uintptr(sys.PageSize), to)
}

// refusal explains the errno of an mlock that has been undone.
func refusal(errno error, mem []byte, fresh [][2]uintptr, faulted bool) error {
	if errors.Is(errno, ErrZeroLimit) {
		return fmt.Errorf("%w: mlock of %s: %w", mpool.ErrNoMemory, quantity.Bytes(len(mem)), errno)
	}
	from, to := PagesOf(mem)
	wanted := int(to - from)
	if sys.AnyMlocked(from, to) { // pages that are locked already do not count again
		wanted = 0
		for _, r := range fresh {
			wanted += int(r[1] - r[0])
		}
	}
	limit, exceeded := Locked.Exceeds(wanted)
	faulted = faulted || wanted == 0 && sys.AnyUnreadable(from, to) // the pages were marked before
	explain := func(kind error, format string, args ...any) error {
		return fmt.Errorf("%w: mlock of %s at %#x: %w: %s", kind, quantity.Bytes(len(mem)), raw.Addr(mem), errno, fmt.Sprintf(format, args...))
	}
	switch noMemory := errors.Is(errno, syscall.ENOMEM); {
	case noMemory && (macOS || faulted || sys.AnyUnmapped(from, to)):
		return explain(mpool.ErrInvalid, "the memory must be mapped and readable, and a file must be able to back its part")
	case noMemory && exceeded, errors.Is(errno, syscall.EAGAIN) && macOS && exceeded:
		return explain(mpool.ErrNoMemory, "%s", limit)
	case noMemory && atMappingLimit():
		return explain(mpool.ErrNoMemory, "locking a part of a mapping splits it, and this process has the most mappings that it may: raise sysctl vm.max_map_count")
	case noMemory, errors.Is(errno, syscall.EAGAIN):
		return explain(mpool.ErrNoMemory, "%s, so the system lacks the pages: free some memory, or reserve more huge pages if these are such", limit)
	case errors.Is(errno, syscall.EPERM), errors.Is(errno, syscall.EACCES), errors.Is(errno, syscall.ENOSYS):
		return explain(mpool.ErrUnavailable, "a seccomp filter or a sandbox forbids the call: allow mlock and munlock")
	}
	return sys.Failed(errno, "mlock of %s at %#x", quantity.Bytes(len(mem)), raw.Addr(mem))
}

// atMappingLimit reports whether vm.max_map_count may have refused the two splits
// of an mlock. It reads line by line, since the Go heap may be unable to grow.
func atMappingLimit() bool {
	if stdio.Reserve() != nil {
		return false
	}
	maps, err := os.Open("/proc/self/maps")
	if err != nil {
		return false
	}
	defer func() { _ = maps.Close() }() // it was only read
	count := 0
	for lines := bufio.NewScanner(maps); lines.Scan(); {
		count++
	}
	const slack = 8 // the splits, and what undoing the mlock has joined again
	most := topology.Field("/proc/sys/vm/max_map_count", "", -1)
	return most > 0 && count+slack >= most
}
