//go:build !linux || !amd64

package proc

// HasBarrier reports whether Barrier is cheap, and other processors see plain stores in
// the order that they were made.
func HasBarrier() bool { return false }

// Barrier has the effect of a memory fence in every goroutine.
func Barrier() { Quiesce() }
