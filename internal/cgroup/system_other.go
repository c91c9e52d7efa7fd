//go:build !linux && !darwin

package cgroup

func read(string) string { return "" }

func totalRAM() int64 { return 0 }
