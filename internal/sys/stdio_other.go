//go:build !linux && !darwin

package sys

// ReserveStdio has nothing to do where no pool can be opened.
func ReserveStdio() error { return nil }
