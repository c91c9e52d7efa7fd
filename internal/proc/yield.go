package proc

import "runtime"

// CalledFromC is set, before any pool is opened, if the callers' goroutines are bound to threads of C's.
var CalledFromC bool

// Yield lets other goroutines run. A bound goroutine does not: two threads would have to be woken for it.
func Yield() {
	if !CalledFromC {
		runtime.Gosched()
	}
}
