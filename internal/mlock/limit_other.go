//go:build !linux && !darwin

package mlock

// Limit returns none, since this system has no memlock limit.
func Limit() (bytes int, applies bool) { return 0, false }
