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

// LockP keeps the goroutine on its P, with preemption off, and returns the P's
// number. The goroutine must not block before it calls UnlockP.
//
//go:linkname LockP runtime.procPin
func LockP() int

// UnlockP undoes LockP.
//
//go:linkname UnlockP runtime.procUnpin
func UnlockP()

// Quiesce returns once every goroutine that had locked its P has unlocked it. It stops
// the world for some microseconds, which a locked P holds up; sync.Pool
// rests on the same rule. ReadMemStats has always stopped it, but need not.
func Quiesce() {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
}
