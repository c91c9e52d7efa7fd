package adapt

import "syscall"

// exceedsMachine reports whether size is more than the RAM and swap. The kernel
// would refuse the Go heap that much, and the runtime then ends the process.
func exceedsMachine(size int) bool {
	var machine syscall.Sysinfo_t
	return syscall.Sysinfo(&machine) == nil && int64(size) > int64(machine.Totalram+machine.Totalswap)*int64(machine.Unit)
}
