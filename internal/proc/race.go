//go:build race

package proc

import (
	"runtime"
	"unsafe"
)

// The race detector ignores memory outside the Go heap, so it cannot see that
// a block's word orders its holders. These stand in for the words.
var edges [1024]uint64

func edge(block unsafe.Pointer) unsafe.Pointer {
	const golden = 0x9e3779b97f4a7c15
	return unsafe.Pointer(&edges[uint64(uintptr(block))*golden>>54])
}

// Acquired tells the race detector that the goroutine has been granted block.
func Acquired(block unsafe.Pointer) { runtime.RaceAcquire(edge(block)) }

// Releasing tells the race detector that the goroutine is giving block up.
func Releasing(block unsafe.Pointer) { runtime.RaceReleaseMerge(edge(block)) }
