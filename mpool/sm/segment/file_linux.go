package segment

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

const defaultDir = "/dev/shm"

// createFile names the file last, so that a creator who fails or is killed on
// the way leaves nothing, and nobody sees half a header.
func (m *mapping) createFile(o Options) (err error) {
	dir, err := filepath.Abs(cmp.Or(o.Dir, defaultDir))
	if err != nil {
		return sys.Failed(err, "finding Dir %q", o.Dir)
	}
	path := filepath.Join(dir, cmp.Or(o.Name, fmt.Sprintf("mcapool-raw-%x", m.id)))
	if len(path) > maxPath {
		return invalid("Dir and Name make a path of %d bytes: the limit is %d", len(path), maxPath)
	}
	m.descriptor.path = path
	if _, err := os.Lstat(path); err == nil {
		return cannotCreate(path, fs.ErrExist) // found before any page is spent
	}
	named := false
	f, err := os.OpenFile(dir, os.O_RDWR|unix.O_TMPFILE, 0o600)
	if errors.Is(err, unix.EOPNOTSUPP) {
		named = true
		f, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	}
	if err != nil {
		return cannotCreate(path, err)
	}
	defer closeFile(f)

	err = m.fill(f, o.Mode)
	if err == nil && !named {
		if err = sys.Link(f, path); err != nil {
			_ = sys.Unmap(m.mem) // the first error is the one to report
			return cannotCreate(path, err)
		}
	}
	if err != nil && named {
		_ = os.Remove(path) // likewise
	}
	return err
}

func cannotCreate(path string, err error) error {
	if errors.Is(err, fs.ErrExist) {
		return invalid("creating %q: %w: choose another Name, or delete it if nothing needs it", path, fs.ErrExist)
	}
	return sys.Failed(withoutPath(err), "creating %q, which needs a directory that this user can write to", path)
}

// fill makes the empty file f a segment, and maps it.
func (m *mapping) fill(f *os.File, mode fs.FileMode) error {
	volume, stat, err := m.examine(f)
	if err != nil {
		return err
	}
	m.descriptor.owner = stat.Uid
	length := sys.RoundUp(m.size(), volume.PageSize)
	if room, known := volume.Room(f); known && length > room {
		return volume.NoRoom(f, length)
	}
	if err := errors.Join(f.Chmod(mode), f.Truncate(int64(length))); err != nil {
		return sys.Failed(withoutPath(err), "giving %s its mode and a length of %s", m.descriptor.place(), quantity.Bytes(length))
	}
	if err := m.mapFile(f, volume, false); err != nil {
		return err
	}
	m.format()
	return nil
}

// examine notes which file f is, and describes it.
func (m *mapping) examine(f *os.File) (volume sys.Volume, stat unix.Stat_t, err error) {
	if err := sys.Uninterrupted(func() error { return unix.Fstat(int(f.Fd()), &stat) }); err != nil {
		return volume, stat, sys.Failed(err, "fstat of %s", m.descriptor.place())
	}
	m.file = keyOf(&stat)
	if volume, err = sys.VolumeOf(sys.ProcPath(f), fmt.Sprintf("%q", filepath.Dir(m.descriptor.path))); err != nil {
		return volume, stat, sys.Failed(err, "examining %s, which needs /proc", m.descriptor.place())
	}
	return volume, stat, nil
}

func keyOf(stat *unix.Stat_t) fileKey {
	return fileKey{uint64(stat.Dev), stat.Ino} //nolint:unconvert // Dev has 32 bits on MIPS
}

// mapFile maps f, and gives it pages unless it is known to have them all.
func (m *mapping) mapFile(f *os.File, volume sys.Volume, backed bool) error {
	mem, err := sys.MapShared(int(f.Fd()), 0, sys.RoundUp(m.size(), volume.PageSize), max(m.align, volume.PageSize))
	if err != nil {
		return err
	}
	if !backed {
		if err := volume.Back(f, 0, mem); err != nil {
			_ = sys.Unmap(mem) // the first error is the one to report
			return err
		}
	}
	m.mem = mem
	return nil
}

func openFile(d Descriptor) (*mapping, error) {
	// O_PATH follows no link here, and wakes no device or FIFO.
	found, err := os.OpenFile(d.path, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if gone(err) {
		return nil, d.stale("does not exist")
	} else if err != nil {
		return nil, sys.Failed(withoutPath(err), "opening %s", d.place())
	}
	defer closeFile(found)
	m := &mapping{descriptor: d}
	volume, stat, err := m.examine(found)
	switch {
	case err != nil:
		return nil, err
	case stat.Mode&unix.S_IFMT == unix.S_IFLNK:
		return nil, invalid("%s is a symbolic link, which is never followed: find out who put it there", d.place())
	case stat.Mode&unix.S_IFMT != unix.S_IFREG:
		return nil, invalid("%s is not a regular file: find out who put it there", d.place())
	case !d.expects(stat.Uid):
		// It may well be that user's later segment, but it is not opened to find out.
		return nil, invalid("%w: %s belongs to user %d, but user %d created it: find out who put it there", mpool.ErrStale, d.place(), stat.Uid, d.owner)
	}
	f, err := os.OpenFile(sys.ProcPath(found), os.O_RDWR, 0)
	if err != nil {
		return nil, sys.Failed(withoutPath(err), "opening %s, which user %d created with Mode %#o", d.place(), stat.Uid, stat.Mode&0o777)
	}
	defer closeFile(f)
	var head [fixedSize]byte
	n, err := f.ReadAt(head[:], 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, sys.Failed(withoutPath(err), "reading %s", d.place())
	}
	if m.header, err = headerOf(d, head[:n]); err != nil {
		return nil, err
	}
	if stat.Size < int64(d.size) {
		return nil, d.damaged(corrupt("it was cut to %s from %s", quantity.Bytes(stat.Size), quantity.Bytes(d.size)))
	}
	// A file that was cut and extended again has holes, which could raise SIGBUS.
	const blockSize = 512
	if err := m.mapFile(f, volume, stat.Blocks*blockSize >= stat.Size); err != nil {
		return nil, err
	}
	return m, nil
}

// expects reports whether user may own d's segment. One's own is always accepted,
// since a user namespace may give the creator's user another number.
func (d Descriptor) expects(user uint32) bool { return user == d.owner || user == uint32(os.Geteuid()) }

// unlinkPatience is how long to wait for a peer that is removing the same file.
const unlinkPatience = time.Second

// removeFile unlinks the path if it still leads to m's file. Peers take turns by
// a lock on the file: otherwise one could check the path, and then remove the
// segment that was created there after another peer's unlink.
func (m *mapping) removeFile() error {
	d := m.descriptor
	if ours, err := m.named(); !ours {
		return err
	}
	f, err := os.OpenFile(d.path, os.O_RDWR|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if gone(err) {
		return nil
	} else if err != nil {
		return sys.Failed(withoutPath(err), "opening %s to remove it", d.place())
	}
	defer closeFile(f)
	for deadline := time.Now().Add(unlinkPatience); ; time.Sleep(time.Millisecond) {
		locked, err := sys.SetLock(f, 0, sys.Exclusive)
		if err != nil {
			return err
		}
		if ours, err := m.named(); !ours {
			return err
		}
		if locked {
			break
		}
		if time.Now().After(deadline) {
			return sys.Failed(unix.EBUSY, "removing %s, which a stopped peer has begun to remove: try again later", d.place())
		}
	}
	if err := sys.Uninterrupted(func() error { return unix.Unlink(d.path) }); err != nil && !gone(err) {
		return sys.Failed(err, "removing %s, which its creator can do", d.place())
	}
	return nil
}

// named reports whether the path still leads to m's file.
func (m *mapping) named() (bool, error) {
	var stat unix.Stat_t
	err := sys.Uninterrupted(func() error { return unix.Lstat(m.descriptor.path, &stat) })
	if err != nil && !gone(err) {
		return false, sys.Failed(err, "looking for %s", m.descriptor.place())
	}
	return err == nil && keyOf(&stat) == m.file, nil
}

func gone(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }

// withoutPath drops the path that package os puts, unquoted, in its errors.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// closeFile closes a file that nothing was written through, so nothing can be lost.
func closeFile(f *os.File) { _ = f.Close() }
