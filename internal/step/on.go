//go:build mcapool_steps

package step

// Hook runs at every step, often while the goroutine is pinned to its P: it may
// make raw system calls, but must not block in the Go runtime.
var Hook = func() {}

// Point marks a step.
func Point() { Hook() }
