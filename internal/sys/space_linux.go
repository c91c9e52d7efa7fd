package sys

import (
	"fmt"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys/stdio"
	"github.com/mcapool/mcapool/mpool"
)

// The Go runtime ends the process when it is refused address space, which it takes
// 64 MiB at a time, as glibc does for a thread. So a pool leaves it runtimeRoom. A
// small pool need only leave a multiple of its own size, and so works under a tight limit.
const (
	runtimeRoom     = 256 << 20
	runtimeMultiple = 4
)

// claimed is the address space that callers of WithAddressSpace may be about to map.
var claimed atomic.Int64

func addressSpaceLimit() (bytes uint64, limited bool) {
	var limit unix.Rlimit
	err := unix.Getrlimit(unix.RLIMIT_AS, &limit)
	return limit.Cur, err == nil && limit.Cur != unix.RLIM_INFINITY
}

// MappingIsFree reports whether pages that are mapped and never touched cost nothing.
// They do cost under ulimit -v, and under mlockall(MCL_FUTURE).
func MappingIsFree() bool {
	_, limited := addressSpaceLimit()
	return !limited && !futureLocked()
}

// futureLocked reports whether mlockall(MCL_FUTURE) may be in force.
func futureLocked() bool {
	page, err := MapPrivate(PageSize, PageSize)
	if err != nil {
		return true
	}
	locked := AnyMlocked(raw.Addr(page), raw.Addr(page)+uintptr(PageSize))
	return Unmap(page) != nil || locked
}

// WithAddressSpace calls mapIt, which maps size bytes for a pool that will then have
// total, unless that would leave the Go runtime too little under ulimit -v.
func WithAddressSpace(size, total int, mapIt func() error) error {
	limit, limited := addressSpaceLimit()
	if !limited {
		return mapIt()
	}
	wanted := claimed.Add(int64(size))
	defer claimed.Add(-int64(size))
	// A trial mapping would itself take the runtime's room for a moment.
	var pages int64
	statm, err := stdio.ReadFile("/proc/self/statm")
	if err == nil {
		_, err = fmt.Sscan(string(statm), &pages)
	}
	used, room := pages*int64(PageSize), min(runtimeRoom, runtimeMultiple*int64(total))
	if err != nil || uint64(used+wanted+room) <= limit { // without /proc, only the kernel can refuse
		return mapIt()
	}
	return fmt.Errorf("%w: the process has %s of address space, and %s more would not leave the Go runtime %s under the limit of %s: raise that with ulimit -v",
		mpool.ErrNoMemory, quantity.Bytes(used), quantity.Bytes(size), quantity.Bytes(room), quantity.Bytes(limit))
}
