//go:build !linux

package sys

// AnyMlocked cannot tell on this system.
func AnyMlocked(_, _ uintptr) bool { return false }

// AnyUnmapped cannot tell on this system.
func AnyUnmapped(_, _ uintptr) bool { return false }

// AnyUnreadable cannot tell on this system.
func AnyUnreadable(_, _ uintptr) bool { return false }
