package sys

import (
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/sys/libc"
)

// robustLimit is the most entries of a list that the kernel reads.
const robustLimit = 2048

// robustHead is the kernel's robust_list_head. An entry is only the address of the
// next one, and the last leads back to the head.
type robustHead struct {
	first   atomic.Uintptr
	offset  uintptr // from every entry to its futex
	pending uintptr
}

// robust is the process's one list.
var robust struct {
	sync.Mutex
	head  robustHead
	links []*atomic.Uintptr // head.first, and then the entries in order
}

// RobustFutex makes word, in shared memory, a sign of life that costs no system call to
// read. It holds a thread's id until stop clears it, or until the kernel does so
// as the process dies, which is before the process's file locks go.
//
// A word without an id proves nothing. It stays zero if the kernel has no robust
// futexes, or no page or thread to spare. An id outlasts the process if the OOM
// reaper takes the list first, which since Linux 5.18 it waits to avoid.
func RobustFutex(word *uint32) (stop func()) {
	robust.Lock()
	defer robust.Unlock()
	entry := addRobust(uintptr(unsafe.Pointer(word)))
	if entry == nil {
		return func() {}
	}
	atomic.StoreUint32(word, libc.SetRobustList(uintptr(unsafe.Pointer(&robust.head))))
	return func() {
		robust.Lock()
		defer robust.Unlock()
		atomic.StoreUint32(word, 0)
		removeRobust(entry)
	}
}

// addRobust returns nil if the futex cannot be listed. The process may die at any
// point, so the list changes by one store.
func addRobust(futex uintptr) *atomic.Uintptr {
	if robust.links == nil {
		// Mappings lie close together, so the addresses this far below them are free.
		robust.head.offset = RoundUp(futex/16, uintptr(PageSize)) + futex%unsafe.Sizeof(futex)
		robust.head.first.Store(uintptr(unsafe.Pointer(&robust.head)))
		robust.links = append(robust.links, &robust.head.first)
	}
	at := futex - robust.head.offset
	if len(robust.links) > robustLimit || at%unsafe.Sizeof(at) != 0 {
		return nil
	}
	entry := (*atomic.Uintptr)(mapRobust(at))
	if entry != nil {
		last := robust.links[len(robust.links)-1]
		entry.Store(last.Load())
		last.Store(at)
		robust.links = append(robust.links, entry)
	}
	return entry
}

func removeRobust(entry *atomic.Uintptr) {
	i := slices.Index(robust.links, entry)
	robust.links[i-1].Store(entry.Load())
	if robust.links = slices.Delete(robust.links, i, i+1); len(robust.links) == 1 {
		libc.ReleaseRobustList()
	}
	unmapRobust(unsafe.Pointer(entry))
}

// mapRobust maps the page at an address, and returns nil if it cannot.
func mapRobust(at uintptr) unsafe.Pointer {
	within := at % uintptr(PageSize)
	hint := unsafe.Add(nil, at-within)
	page, err := unix.MmapPtr(-1, 0, hint, uintptr(PageSize), readWrite, anonymous)
	if err != nil {
		return nil
	}
	if page != hint {
		unmapRobust(page)
		return nil
	}
	return unsafe.Add(page, within)
}

func unmapRobust(p unsafe.Pointer) {
	_ = unmap(unsafe.Add(p, -int(uintptr(p)%uintptr(PageSize))), uintptr(PageSize)) // a whole mapping of our own
}
