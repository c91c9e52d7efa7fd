// Package proc holds all that mcapool asks of the Go runtime's internals.
//
// The runtime marks procPin, procUnpin and findObject as open to go:linkname, with
// signatures that it keeps (go.dev/issue/67401). What they do is not promised, so
// this package's tests check it for each release of Go.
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
// rests on the same rule. ReadMemStats has always stopped it, but need not.
func Quiesce() {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
}
