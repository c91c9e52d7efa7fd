package proc

import (
	"sync"
	"syscall"
)

// The number and commands of membarrier(2), which has them from Linux 4.14.
const (
	sysMembarrier            = 324
	query                    = 0
	privateExpedited         = 1 << 3
	registerPrivateExpedited = 1 << 4
)

func membarrier(command uintptr) (result uintptr, ok bool) {
	result, _, errno := syscall.Syscall(sysMembarrier, command, 0, 0)
	return result, errno == 0
}

// HasBarrier reports whether Barrier is cheap, and other processors see plain stores in
// the order that they were made.
var HasBarrier = sync.OnceValue(func() bool {
	commands, ok := membarrier(query)
	if !ok || commands&privateExpedited == 0 {
		return false
	}
	go membarrier(registerPrivateExpedited) // which takes the kernel tens of milliseconds
	return true
})

// Barrier has the effect of a memory fence in every goroutine, at some moment during
// the call. Until the kernel has registered the process, it stops the world.
func Barrier() {
	if _, ok := membarrier(privateExpedited); !ok {
		Quiesce()
	}
}
