//go:build !linux

package mlock

// Exempt is false: only Linux has CAP_IPC_LOCK.
func Exempt() bool { return false }
