package proc

import (
	"bytes"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// A bubble of testing/synctest has a clock of its own, and it is fatal to touch its
// channels or timers from outside. A pool may outlive a bubble, and other processes are
// never in one, so what a pool keeps or shows them must not be a bubble's.

// A Bubble names a bubble. Zero is outside them all.
type Bubble uint64

// inBubble relies on a bubble's clock having no monotonic reading, which Round strips.
func inBubble(now time.Time) bool { return now == now.Round(0) } //nolint:staticcheck // Equal ignores the reading

// InBubble reports whether the goroutine is in a bubble.
func InBubble() bool { return inBubble(time.Now()) }

// CurrentBubble returns the goroutine's bubble, which only its traceback names.
func CurrentBubble() Bubble {
	if !InBubble() {
		return 0
	}
	trace := make([]byte, 128)
	_, rest, _ := bytes.Cut(trace[:runtime.Stack(trace, false)], []byte("synctest bubble "))
	digits := rest[:len(rest)-len(bytes.TrimLeft(rest, "0123456789"))]
	id, _ := strconv.ParseUint(string(digits), 10, 64) // 0 if there are none
	return Bubble(id)
}

// Now is time.Now on the machine's clock, even in a bubble.
func Now() time.Time {
	now := time.Now()
	if inBubble(now) {
		var wall syscall.Timeval
		if syscall.Gettimeofday(&wall) == nil {
			return time.Unix(wall.Unix())
		}
	}
	return now
}

// Sleep is time.Sleep on the machine's clock, for short waits for other processes.
func Sleep(d time.Duration) {
	if !InBubble() {
		time.Sleep(d)
		return
	}
	for start := Now(); Now().Sub(start).Abs() < d; {
		runtime.Gosched()
	}
}

// Go runs f in a goroutine that is in no bubble. From within one it takes a garbage
// collection, since the only way out is that cleanups run outside.
func Go(f func()) {
	if !InBubble() {
		go f()
		return
	}
	var ready sync.Mutex // shows the race detector that f comes after the call
	ready.Lock()
	runtime.AddCleanup(new(*byte), func(f func()) {
		ready.Lock()
		defer ready.Unlock()
		go f()
	}, f)
	ready.Unlock()
	runtime.GC()
}

// Outside calls f in no bubble. The caller's bubble's clock stands still meanwhile.
func Outside(f func()) {
	if !InBubble() {
		f()
		return
	}
	var running sync.Mutex // a channel made here would be the bubble's
	running.Lock()
	Go(func() {
		defer running.Unlock()
		f()
	})
	running.Lock()
	defer running.Unlock()
}
