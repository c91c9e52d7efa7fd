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
	for mem := unsafe.Slice((*byte)(p), length); ; {
		err := libc.Munmap(mem)
		if errors.Is(err, unix.ENOMEM) {
			postpone(mem)
			return nil
		}
		if err != nil {
			return err
		}
		if mem = nextRefused(); mem == nil {
			return nil
		}
	}
}

func postpone(mem []byte) {
	_ = libc.DontNeed(mem) // or else the pages go with the addresses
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
