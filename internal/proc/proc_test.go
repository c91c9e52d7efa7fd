package proc

import (
	"runtime"
	"sync/atomic"
	"testing"
	"time"
)

func TestQuiesceWaitsForAPinnedGoroutine(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	var pinned, finished atomic.Bool
	go func() {
		LockP()
		pinned.Store(true)
		for start := time.Now(); time.Since(start) < 50*time.Millisecond; {
			continue
		}
		finished.Store(true)
		UnlockP()
	}()
	for !pinned.Load() {
		runtime.Gosched()
	}
	Quiesce()
	if !finished.Load() {
		t.Fatal("Quiesce returned while a goroutine was pinned")
	}
}
