package sys

import (
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// robustList is the kernel's robust_list_head with one entry after it.
type robustList struct {
	first   uintptr
	offset  uintptr // from an entry to its futex
	pending uintptr
	entry   uintptr
}

// Vigil makes word, in shared memory, a sign of life that costs no system call to
// read. It holds a thread's id until stop clears it, or until the kernel does so
// as the process dies, which is before the process's file locks go. If the kernel
// has no robust futexes or no page to spare, word stays zero.
//
// It parks a thread of its own, because a thread has one robust list and the C
// library uses it.
func Vigil(word *uint32) (stop func()) {
	set, stopping, stopped := make(chan struct{}), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		// The OOM reaper discards private pages before the kernel reads the list, but not shared ones.
		page, err := Map(-1, 0, PageSize, 0, unix.MAP_SHARED|unix.MAP_ANON)
		if err != nil {
			close(set)
			return
		}
		defer func() { _ = Unmap(page) }() // a whole mapping of our own
		list := (*robustList)(unsafe.Pointer(&page[0]))
		list.first, list.entry = uintptr(unsafe.Pointer(&list.entry)), uintptr(unsafe.Pointer(list))
		list.offset = uintptr(unsafe.Pointer(word)) - list.first

		var former, size uintptr
		_, _, errno := unix.RawSyscall(unix.SYS_GET_ROBUST_LIST, 0, uintptr(unsafe.Pointer(&former)), uintptr(unsafe.Pointer(&size)))
		if errno == 0 && setRobustList(list.entry) {
			defer setRobustList(former)
			defer atomic.StoreUint32(word, 0)
			atomic.StoreUint32(word, uint32(unix.Gettid()))
		}
		close(set)
		<-stopping
	}()
	<-set
	return func() {
		close(stopping)
		<-stopped
	}
}

func setRobustList(head uintptr) bool {
	_, _, errno := unix.RawSyscall(unix.SYS_SET_ROBUST_LIST, head, unsafe.Offsetof(robustList{}.entry), 0)
	return errno == 0
}
