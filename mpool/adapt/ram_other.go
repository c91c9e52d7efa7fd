//go:build !linux

package adapt

func exceedsMachine(int) bool { return false }
