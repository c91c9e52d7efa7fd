package cgroup

import "golang.org/x/sys/unix"

func read(string) string { return "" }

func totalRAM() int64 {
	bytes, _ := unix.SysctlUint64("hw.memsize") // a failure gives 0
	return int64(bytes)
}
