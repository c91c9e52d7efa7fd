//go:build !linux || !amd64

package clock

import "time"

// UnixMilli is the Unix time in milliseconds. It never blocks.
func UnixMilli() int64 { return time.Now().UnixMilli() }
