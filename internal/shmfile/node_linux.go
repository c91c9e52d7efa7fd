package shmfile

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"

	"github.com/mcapool/mcapool/internal/sys"
)

// Digest makes any text fit to be in a file's name.
func Digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return fmt.Sprintf("%x", sum[:8])
}

// HostName returns the host name of this process's UTS namespace.
func HostName() string {
	host, _ := os.Hostname() // uname does not fail
	return host
}

// UnknownVolume reports whether dir's file system is known neither as one
// machine's own nor as one that several may mount.
func UnknownVolume(dir string) bool {
	v, err := sys.VolumeOf(dir, dir)
	return err == nil && !v.Remote && !v.Local
}

// nodeSuffix keeps apart the hosts that mount a volume. They would not see each
// other's writes, and perhaps not each other's locks. That goes for two containers on
// one kernel too, if each has mounted it, so the boot id would be no safe test.
func nodeSuffix(v sys.Volume) string {
	if !v.Remote {
		return ""
	}
	return "@" + Digest(HostName())
}
