//go:build linux || darwin

package sys

import (
	"errors"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys/libc"
)

// Unmap removes a mapping. The kernel merges neighbours, so that may split one,
// which it refuses at vm.max_map_count. The pages then go at once if they are
// private, and the addresses with a later call.
func Unmap(mem []byte) error {
	libc.Invalidate(mem) // first, since another thread may be given the addresses at once
	if err := unmap(unsafe.Pointer(unsafe.SliceData(mem)), uintptr(len(mem))); err != nil {
		return Failed(err, "munmap of %s at %#x", quantity.Bytes(len(mem)), raw.Addr(mem))
	}
	return nil
}

// refused is the mappings that await another munmap, oldest first.
var refused struct {
	sync.Mutex
	queue [][]byte
}

func unmap(p unsafe.Pointer, length uintptr) error {
	for err := unix.MunmapPtr(p, length); ; err = unix.MunmapPtr(p, length) {
		if errors.Is(err, unix.ENOMEM) {
			postpone(unsafe.Slice((*byte)(p), length))
			return nil
		}
		if err != nil {
			return err
		}
		next := nextRefused()
		if next == nil {
			return nil
		}
		p, length = unsafe.Pointer(&next[0]), uintptr(len(next))
	}
}

func postpone(mem []byte) {
	_ = unix.Madvise(mem, unix.MADV_DONTNEED) // or else the pages go with the addresses
	refused.Lock()
	defer refused.Unlock()
	refused.queue = append(refused.queue, mem)
}

func nextRefused() (mem []byte) {
	refused.Lock()
	defer refused.Unlock()
	if len(refused.queue) > 0 {
		mem, refused.queue = refused.queue[0], refused.queue[1:]
	}
	return mem
}
