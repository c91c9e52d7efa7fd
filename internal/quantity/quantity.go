// Package quantity writes amounts of memory for people to read.
package quantity

import (
	"fmt"
	"strconv"
)

// Bytes writes n exactly, such as "64 MiB" or "1000000 bytes (976.6 KiB)", so
// that two different sizes in one message never look the same.
func Bytes[N ~int | ~int64 | ~uint64](n N) string {
	if n == 1 {
		return "1 byte"
	}
	if n < 1024 {
		return fmt.Sprintf("%d bytes", n)
	}
	scale, unit := N(1024), 0
	for n/scale >= 1024 {
		scale *= 1024
		unit++
	}
	suffix := " " + "KMGTPE"[unit:unit+1] + "iB"
	if n%scale == 0 {
		return strconv.Itoa(int(n/scale)) + suffix
	}
	return fmt.Sprintf("%d bytes (%.1f%s)", n, float64(n)/float64(scale), suffix)
}
