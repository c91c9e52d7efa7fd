package mlock

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/sys/stdio"
)

// Exempt reports whether CAP_IPC_LOCK lifts the memlock limit. The kernel honours
// it only in the first user namespace, which maps every id.
func Exempt() bool {
	var caps [2]unix.CapUserData
	if unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &caps[0]) != nil || caps[0].Effective&(1<<unix.CAP_IPC_LOCK) == 0 {
		return false
	}
	ids, err := stdio.ReadFile("/proc/self/uid_map")
	return err != nil || slices.Equal(strings.Fields(string(ids)), []string{"0", "0", "4294967295"})
}
