// Package proc holds all that mcapool asks of the Go runtime's internals.
package proc

import (
	"runtime"
	_ "unsafe" // for go:linkname
)

// Pin keeps the goroutine on its P, with preemption off, and returns the P's
// number. The goroutine must not block before it calls Unpin.
//
//go:linkname Pin runtime.procPin
func Pin() int

// Unpin undoes Pin.
//
//go:linkname Unpin runtime.procUnpin
func Unpin()

// Quiesce returns once every goroutine that was pinned has unpinned. It stops
// the world for some microseconds, which a pinned goroutine holds up; sync.Pool
// rests on the same rule.
func Quiesce() {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
}
