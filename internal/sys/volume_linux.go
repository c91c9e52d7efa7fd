package sys

import (
	"math"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/cgroup"
	"github.com/mcapool/mcapool/internal/topology"
)

// Volume is the file system that a file lies on.
type Volume struct {
	Dir      string // for messages
	PageSize int    // the grain of its mappings
	Huge     bool   // it is a hugetlbfs
	Remote   bool   // other machines may mount it, and do not share its pages
	Local    bool   // it is known to be one machine's own
	Charged  bool   // its pages count against a cgroup's memory limit, and cannot be dropped
	inMemory bool

	// Placed says that the mappings given to Back have a NUMA policy, and Nodes
	// which nodes it binds them to, if any.
	Placed bool
	Nodes  []int
}

// InMemory reports whether v is a tmpfs.
func (v Volume) InMemory() bool { return v.inMemory }

// VolumeOf describes the file system of path, which messages call dir.
func VolumeOf(path, dir string) (Volume, error) {
	var stat unix.Statfs_t
	if err := Uninterrupted(func() error { return unix.Statfs(path, &stat) }); err != nil {
		return Volume{}, &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	v := Volume{Dir: dir, PageSize: PageSize}
	const lustre, gpfs, beegfs, panfs, gfs2, zfs = 0x0bd00bd0, 0x47504653, 0x19830326, 0xaad7aaea, 0x01161970, 0x2fc12fc1
	switch uint32(stat.Type) {
	case unix.HUGETLBFS_MAGIC:
		v.Local, v.Huge, v.PageSize = true, true, int(stat.Bsize)
	case unix.TMPFS_MAGIC:
		v.Local, v.Charged, v.inMemory = true, true, true
	case unix.RAMFS_MAGIC:
		v.Local, v.Charged = true, true
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfs:
		v.Local = true
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC, unix.OCFS2_SUPER_MAGIC,
		unix.V9FS_MAGIC, unix.FUSE_SUPER_MAGIC, lustre, gpfs, beegfs, panfs, gfs2:
		v.Remote = true
	}
	return v, nil
}

// TransparentPageSize returns the size of the huge pages that a tmpfs gives f, or 0.
func (v Volume) TransparentPageSize(f *os.File) int {
	var stat unix.Stat_t
	if !v.inMemory || unix.Fstat(int(f.Fd()), &stat) != nil || int(stat.Blksize) <= PageSize {
		return 0
	}
	return int(stat.Blksize)
}

// Room returns how many more bytes the file system of f can back, if it says.
func (v Volume) Room(f *os.File) (room int, known bool) {
	var stat unix.Statfs_t
	if Uninterrupted(func() error { return unix.Fstatfs(int(f.Fd()), &stat) }) == nil && stat.Blocks > 0 {
		// Blocks are counted in Frsize. Bsize is a hint for I/O, which may differ.
		room, known = bytesIn(stat.Bavail, int(stat.Frsize)), true
	}
	if pages := v.hugePages(); pages != nil {
		// The promised pages may be this mount's, by its min_size.
		if all := pages.RoomWithPromised(); !known || all <= room {
			room, known = all, true
		}
	}
	// A tmpfs may be allowed more than there is, and a memfd has no limit at all.
	var machine unix.Sysinfo_t
	if v.inMemory && unix.Sysinfo(&machine) == nil {
		units := uint64(machine.Totalram) + uint64(machine.Totalswap) //nolint:unconvert // they have 32 bits on some architectures
		if all := bytesIn(units, int(machine.Unit)); !known || all < room {
			room, known = all, true
		}
	}
	return room, known
}

// bytesIn stops short of overflow, with room for a caller to add to it: a file
// system may hold more than an int does, or say so to mean that it has no limit.
func bytesIn(blocks uint64, size int) int {
	return int(min(blocks, uint64(math.MaxInt/4*3/max(size, 1)))) * size
}

// Lacks reports whether the file system of f, or this process's cgroup, cannot hold size more bytes.
func (v Volume) Lacks(f *os.File, size int) bool {
	room, known := v.Room(f)
	return known && room < size || v.Charged && cgroup.Lacks(size) != nil
}

// NoRoom returns the error for size bytes that the file system of f, or the cgroup, cannot hold.
func (v Volume) NoRoom(f *os.File, size int) error {
	room, known := v.Room(f)
	err := &NoRoomError{Dir: v.Dir, Size: size, Room: room}
	if v.Charged {
		if limit := cgroup.Lacks(size); limit != nil && (!known || limit.Room < int64(room)) {
			err.Limit, err.Room = limit, int(limit.Room)
		}
	}
	// With less room than free pages, it is the mount's own size that is too small.
	if pages := v.hugePages(); pages != nil && (room >= size || room >= pages.Room()) {
		err.hugePages = pages
	}
	return err
}

// hugePages counts the pages behind a hugetlbfs, if /sys shows them.
func (v Volume) hugePages() *topology.HugePages {
	if !v.Huge || !slices.Contains(topology.HugePageSizes(), v.PageSize) {
		return nil
	}
	return new(topology.CountHugePages(v.PageSize, v.Nodes))
}
