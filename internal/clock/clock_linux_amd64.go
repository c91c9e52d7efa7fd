package clock

import (
	"sync"
	"sync/atomic"
	"syscall"
)

// periodShift makes a period of the time-stamp counter 1 ms at 1 GHz.
const periodShift = 20

// last is the latest reading, and the period in which it began. A timer could not keep it
// fresh, since none runs while the process is stopped, but the counter goes on.
var last struct {
	mu            sync.Mutex // writers take turns, so that no earlier reading replaces a later one
	period, milli atomic.Int64
}

// counter returns the time-stamp counter. Processors need not agree on it.
func counter() int64

// UnixMilli is the Unix time in milliseconds, as it was up to a millisecond ago. It never blocks.
func UnixMilli() int64 {
	period := counter()>>periodShift + 1 // 0 is for no reading
	if last.period.Load() == period {
		return last.milli.Load()
	}
	if !last.mu.TryLock() {
		return read()
	}
	defer last.mu.Unlock()
	milli := read()
	last.milli.Store(milli)
	last.period.Store(period)
	return milli
}

// read avoids time.Now, which would let the fake time of a synctest bubble reach other callers.
func read() int64 {
	var now syscall.Timeval
	_ = syscall.Gettimeofday(&now) // fails only for a bad address
	return now.Sec*1000 + now.Usec/1000
}
