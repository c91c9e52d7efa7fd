package heap

import (
	"testing"
	"time"
)

// Advance moves this process's wall clock on, until the test ends.
func Advance(t *testing.T, by time.Duration) {
	t.Helper()
	former := now
	now = func() time.Time { return former().Add(by) }
	t.Cleanup(func() { now = former })
}
