package segment

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/rawfile"
	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

const defaultDir = "/dev/shm"

// createFile removes abandoned segments if the file system lacks room.
func (m *mapping) createFile(o Options) error {
	dir, err := filepath.Abs(cmp.Or(o.Dir, defaultDir))
	if err != nil {
		return sys.Failed(err, "finding Dir %q", o.Dir)
	}
	path := filepath.Join(dir, cmp.Or(o.Name, m.ID.DefaultName()))
	if len(path) > maxPath {
		return invalid("Dir and Name make a path of %d bytes: the limit is %d", len(path), maxPath)
	}
	m.descriptor.path = path
	if err := m.newFile(dir, path); !lacksRoom(err) {
		return err
	}
	shmfile.Reclaim(dir) // retry even if this frees nothing: another process may just have made room
	err = m.newFile(dir, path)
	if noRoom, ok := errors.AsType[*sys.NoRoomError](err); ok {
		noRoom.Context = "; mpoolctl ls shows the segments there"
	}
	return err
}

func lacksRoom(err error) bool {
	_, noRoom := errors.AsType[*sys.NoRoomError](err)
	return noRoom || errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT)
}

// newFile names the file last, so that a creator who fails or is killed on the
// way leaves nothing, and nobody sees half a header or a file without its lock.
func (m *mapping) newFile(dir, path string) error {
	if _, err := os.Lstat(path); err == nil {
		return cannotCreate(path, fs.ErrExist) // found before any page is spent
	}
	named := false
	f, err := rawfile.Open(dir, os.O_RDWR|unix.O_TMPFILE, 0o600)
	if errors.Is(err, unix.EOPNOTSUPP) {
		named = true
		f, err = rawfile.Open(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	}
	if err != nil {
		return cannotCreate(path, err)
	}
	defer rawfile.Close(f)

	err = m.fill(f)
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
		return invalid("creating %q: %w: choose another Name, or delete it if nothing needs it (mpoolctl ls tells whether a segment has peers)", path, fs.ErrExist)
	}
	if sys.ResourceFailure(err) {
		return sys.CreateFailed(err, strconv.Quote(path))
	}
	return sys.Failed(err, "creating %q, which needs a directory that this user can write to", path)
}

// fill makes the empty file f a segment, and maps it.
func (m *mapping) fill(f *os.File) error {
	volume, stat, err := m.examine(f)
	if err != nil {
		return err
	}
	if err := rawfile.LockPeer(f, m.descriptor.path); err != nil {
		return err
	}
	m.descriptor.owner, m.Tracked = stat.Uid, rawfile.Trackable(f)
	length := sys.RoundUp(m.Size(), volume.PageSize)
	if room, known := volume.Room(f); known && length > room {
		return volume.NoRoom(f, length)
	}
	if err := f.Chmod(m.descriptor.mode); err != nil {
		return sys.Failed(rawfile.WithoutPath(err), "giving %s its mode", m.descriptor.place())
	}
	sys.SpareFromCleaners(f)
	if err := sys.Truncate(f, length, m.descriptor.place()); err != nil {
		return err
	}
	if err := m.mapFile(f, volume, false); err != nil {
		return err
	}
	m.format()
	return nil
}

// examine notes which file f is, and describes it.
func (m *mapping) examine(f *os.File) (volume sys.Volume, stat *syscall.Stat_t, err error) {
	if m.file, err = f.Stat(); err != nil {
		return volume, nil, sys.Failed(rawfile.WithoutPath(err), "fstat of %s", m.descriptor.place())
	}
	stat = m.file.Sys().(*syscall.Stat_t)
	if volume, err = sys.VolumeOf(sys.ProcPath(f), fmt.Sprintf("%q", filepath.Dir(m.descriptor.path))); err != nil {
		return volume, stat, sys.FailedWithoutProc(err, "examining %s", m.descriptor.place())
	}
	return volume, stat, nil
}

// mapFile maps f, and gives it pages unless it is known to have them all.
func (m *mapping) mapFile(f *os.File, volume sys.Volume, backed bool) error {
	mem, err := sys.MapShared(int(f.Fd()), 0, sys.RoundUp(m.Size(), volume.PageSize), max(m.Align, volume.PageSize))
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
	sys.OmitFromCore(mem)
	return nil
}

func openFile(d Descriptor) (*mapping, error) {
	// O_PATH follows no link here, and does not open a device or FIFO.
	found, err := rawfile.Open(d.path, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if rawfile.Gone(err) {
		return nil, d.stale("does not exist")
	} else if err != nil {
		return nil, sys.Failed(err, "opening %s", d.place())
	}
	defer rawfile.Close(found)
	m := &mapping{descriptor: d}
	_, stat, err := m.examine(found)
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
	f, err := rawfile.Open(sys.ProcPath(found), os.O_RDWR, 0)
	if err != nil {
		return nil, sys.Failed(err, "opening %s, which user %d created with Mode %#o", d.place(), stat.Uid, stat.Mode&0o777)
	}
	defer rawfile.Close(f)
	if err := rawfile.LockPeer(f, d.path); err != nil {
		return nil, err
	}
	if named, err := rawfile.Named(d.path, m.file); !named {
		return nil, cmp.Or(err, d.stale("has just been removed"))
	}
	head, err := rawfile.ReadHead(f)
	if err != nil {
		return nil, sys.Failed(err, "reading %s", d.place())
	}
	if m.Header, err = headerOf(d, head); err != nil {
		return nil, err
	}
	// A remover that was killed while this peer waited for the lock may have cut the file.
	volume, stat, err := m.examine(f)
	if err != nil {
		return nil, err
	}
	if err := d.checkMode(m.file.Mode()); err != nil {
		return nil, err
	}
	if stat.Size < int64(d.size) {
		return nil, d.damaged(rawfile.Corrupt("it was cut to %s from %s", quantity.Bytes(stat.Size), quantity.Bytes(d.size)))
	}
	// A file that was cut and extended again has holes, which could raise SIGBUS.
	return m, m.mapFile(f, volume, sys.BytesBacked(m.file) >= stat.Size)
}

// expects reports whether user may own d's segment. One's own is always accepted,
// since a user namespace may give the creator's user another number.
func (d Descriptor) expects(user uint32) bool { return user == d.owner || user == uint32(os.Geteuid()) }
