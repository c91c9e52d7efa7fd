package cgroup

import (
	"slices"
	"strings"
	"syscall"

	"github.com/mcapool/mcapool/internal/sys/stdio"
)

// read returns "" for a file that cannot be read. Package os would start the Go
// runtime's poller, and add each file to it.
func read(file string) string {
	_ = stdio.Reserve() // as in stdio.ReadFile
	fd, err := syscall.Open(file, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer func() { _ = syscall.Close(fd) }() // nothing was written
	for text := make([]byte, 0, 512); ; text = slices.Grow(text, len(text)) {
		n, err := syscall.Read(fd, text[len(text):cap(text)])
		if err != nil {
			return ""
		}
		if n == 0 {
			return strings.TrimSpace(string(text))
		}
		text = text[:len(text)+n]
	}
}

func totalRAM() int64 {
	var machine syscall.Sysinfo_t
	_ = syscall.Sysinfo(&machine) // a failure leaves 0
	return int64(machine.Totalram) * int64(machine.Unit)
}
