package shmfile

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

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
	var fs unix.Statfs_t
	v, err := sys.VolumeOf(dir, dir)
	if err != nil || v.Remote || sys.Uninterrupted(func() error { return unix.Statfs(dir, &fs) }) != nil {
		return false
	}
	const zfs = 0x2fc12fc1
	return !slices.Contains([]uint32{
		unix.TMPFS_MAGIC, unix.HUGETLBFS_MAGIC, unix.RAMFS_MAGIC, unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC,
		unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfs,
	}, uint32(fs.Type))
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
