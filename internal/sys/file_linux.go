package sys

import (
	"errors"
	"io"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/step"
	"github.com/mcapool/mcapool/internal/topology"
)

// ProcPath returns a path that opens f anew, even if f has no name.
func ProcPath(f *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(f.Fd())) }

// Volume is the file system that a file lies on.
type Volume struct {
	Dir      string // for messages
	PageSize int    // the grain of its mappings
	Huge     bool   // it is a hugetlbfs
	Remote   bool   // other machines may mount it, and do not share its pages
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
	var fs unix.Statfs_t
	if err := unix.Statfs(path, &fs); err != nil {
		return Volume{}, &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	v := Volume{Dir: dir, PageSize: PageSize}
	const lustre, gpfs, beegfs, panfs, gfs2 = 0x0bd00bd0, 0x47504653, 0x19830326, 0xaad7aaea, 0x01161970
	switch uint32(fs.Type) {
	case unix.HUGETLBFS_MAGIC:
		v.Huge, v.PageSize = true, int(fs.Bsize)
	case unix.TMPFS_MAGIC:
		v.inMemory = true
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC, unix.OCFS2_SUPER_MAGIC,
		unix.V9FS_MAGIC, unix.FUSE_SUPER_MAGIC, lustre, gpfs, beegfs, panfs, gfs2:
		v.Remote = true
	}
	return v, nil
}

// Room returns how many more bytes the file system of f can back, if it says.
func (v Volume) Room(f *os.File) (room int, known bool) {
	var fs unix.Statfs_t
	if unix.Fstatfs(int(f.Fd()), &fs) == nil && fs.Blocks > 0 {
		room, known = int(fs.Bavail)*int(fs.Bsize), true
	}
	if pages := v.hugePages(); pages != nil {
		// The promised pages may be this mount's, by its min_size.
		if all := pages.Room() + pages.Promised*pages.Size; !known || all <= room {
			room, known = all, true
		}
	}
	// A tmpfs may be allowed more than there is, and a memfd has no limit at all.
	var machine unix.Sysinfo_t
	if v.inMemory && unix.Sysinfo(&machine) == nil {
		if all := int(machine.Totalram+machine.Totalswap) * int(machine.Unit); !known || all < room {
			room, known = all, true
		}
	}
	return room, known
}

// NoRoom returns the error for size bytes that the file system of f cannot back.
func (v Volume) NoRoom(f *os.File, size int) error {
	room, _ := v.Room(f)
	err := &NoRoomError{Dir: v.Dir, Size: size, Room: room}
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

// backChunk bounds one fallocate. On tmpfs a signal makes the call undo all its
// work, and the Go runtime sends many.
const backChunk = 4 << 20

// Back gives the file's range [offset, offset+len(mem)) pages, so that touching
// mem, which maps it, cannot raise SIGBUS. Neither ftruncate nor MAP_POPULATE
// promises that. A shortage matches mpool.ErrNoMemory.
func (v Volume) Back(f *os.File, offset int, mem []byte) error {
	for done := 0; done < len(mem); {
		n := min(len(mem)-done, max(backChunk, v.PageSize))
		// On a hugetlbfs, fallocate ignores the policy that a fault obeys.
		var err error = unix.EOPNOTSUPP
		if !v.Huge || !v.Placed {
			err = unix.Fallocate(int(f.Fd()), 0, int64(offset+done), int64(n))
		}
		if errors.Is(err, unix.EOPNOTSUPP) {
			err = Populate(mem[done:][:n])
		}
		switch {
		case err == nil:
			done += n
		case Shortage(err):
			return v.NoRoom(f, len(mem))
		case !errors.Is(err, unix.EINTR):
			return Failed(err, "fallocate of %s in %s", quantity.Bytes(len(mem)), v.Dir)
		}
	}
	return nil
}

// Punch returns a range of a file's pages to the system. The error matches
// errors.ErrUnsupported if the file system cannot.
func Punch(f *os.File, offset, size int) error {
	for {
		err := unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(offset), int64(size))
		if err == nil {
			return nil
		}
		if !errors.Is(err, unix.EINTR) {
			return Failed(err, "punching a hole of %s in %s", quantity.Bytes(size), f.Name())
		}
	}
}

// LockKind is a state of a byte's lock.
type LockKind int16

// The kinds of lock.
const (
	Unlocked  LockKind = unix.F_UNLCK
	Shared    LockKind = unix.F_RDLCK
	Exclusive LockKind = unix.F_WRLCK
)

// SetLock sets the lock that f's open file description has on one byte, and
// reports false if another description's lock is in the way. Such a lock ends
// when its process is killed and lasts while it is stopped, provided that the
// description is never mapped or passed on.
func SetLock(f *os.File, at int, kind LockKind) (bool, error) {
	step.Point()
	defer step.Point()
	err := unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: int16(kind), Whence: io.SeekStart, Start: int64(at), Len: 1})
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return false, nil
	}
	if err != nil {
		return false, Failed(err, "locking %s", f.Name())
	}
	return true, nil
}

// IsLocked reports whether another description has a lock on the byte.
func IsLocked(f *os.File, at int) (bool, error) {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Whence: io.SeekStart, Start: int64(at), Len: 1}
	if err := unix.FcntlFlock(f.Fd(), unix.F_OFD_GETLK, &lock); err != nil {
		return false, Failed(err, "testing a lock on %s", f.Name())
	}
	return lock.Type != unix.F_UNLCK, nil
}
