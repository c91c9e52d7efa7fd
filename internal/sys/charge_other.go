//go:build !linux

package sys

// AdmitPin has no cgroup to ask.
func AdmitPin([]byte) error { return nil }
