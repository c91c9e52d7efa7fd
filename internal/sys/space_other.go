//go:build !linux

package sys

// MappingIsFree is true, since only Linux enforces ulimit -v.
func MappingIsFree() bool { return true }

// WithAddressSpace has no limit to check.
func WithAddressSpace(_, _ int, mapIt func() error) error { return mapIt() }
