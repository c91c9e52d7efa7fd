//go:build linux || darwin

package mlock

import (
	"math"

	"golang.org/x/sys/unix"
)

// Limit returns the memlock limit, unless there is none or this process is exempt.
func Limit() (bytes int, applies bool) {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil || limit.Cur >= math.MaxInt || Exempt() {
		return 0, false
	}
	return int(limit.Cur), true
}
