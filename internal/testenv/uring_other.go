//go:build !linux

package testenv

import "testing"

// NeedIOUring skips the test.
func NeedIOUring(tb testing.TB) {
	tb.Helper()
	tb.Skip("io_uring needs Linux")
}
