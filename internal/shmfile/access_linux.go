package shmfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// group returns the group that a file made with these options has.
func (o Options) group() int {
	if o.GID >= 0 {
		return o.GID
	}
	if dir, err := os.Stat(o.Dir); err == nil && dir.Mode()&fs.ModeSetgid != 0 {
		return sys.GroupOf(dir)
	}
	return os.Getegid()
}

// openTrusted opens a segment's file, unless somebody may have planted it. Only
// those whom the options would let write to the segment are trusted to own it.
func openTrusted(path string, o Options) (*os.File, error) {
	file, info, err := openPlain(path, os.O_RDWR)
	if err != nil {
		return nil, err
	}
	if sys.OwnerOf(info) == os.Geteuid() || o.Mode&0o002 != 0 || (o.GID >= 0 || o.Mode&0o020 != 0) && sys.GroupOf(info) == o.group() {
		return file, nil
	}
	return nil, errors.Join(
		fmt.Errorf("%w: %s belongs to user %d and group %d, and this is user %d: to share a pool between users, give all of them the same sm.group and sm.mode",
			mpool.ErrInvalid, path, sys.OwnerOf(info), sys.GroupOf(info), os.Geteuid()),
		file.Close())
}

// checkAccess refuses files that somebody can read or write whom the options would keep out.
func (f *Files) checkAccess(o Options) error {
	const readWrite = 0o6
	group := o.group()
	for _, file := range [...]*os.File{f.meta, f.data} {
		info, err := file.Stat()
		if err != nil {
			return sys.Failed(err, "examining a segment")
		}
		others := o.Mode & readWrite
		allowed := others<<3 | others
		if sys.GroupOf(info) == group {
			allowed |= o.Mode & (readWrite << 3)
		}
		if mode := info.Mode().Perm(); mode&(readWrite<<3|readWrite)&^allowed != 0 {
			return fmt.Errorf("%w: %s has mode %#o and group %d, which lets in more than this peer's sm.mode %#o and group %d: "+
				"give all peers the same sm.mode and sm.group, tighten the segment's files with chmod, or choose another sm.name",
				mpool.ErrInvalid, file.Name(), uint32(mode), sys.GroupOf(info), uint32(o.Mode), group)
		}
	}
	return nil
}

// openPlain opens a regular file, and nothing else that may be in its place.
func openPlain(path string, access int) (*os.File, fs.FileInfo, error) {
	notPlain := fmt.Errorf("%w: %s is a symbolic link or otherwise not a regular file: remove it, or choose another sm.name", mpool.ErrInvalid, path)
	file, err := os.OpenFile(path, access|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil, errAbsent
	case errors.Is(err, syscall.ELOOP), errors.Is(err, syscall.EISDIR), errors.Is(err, syscall.ENXIO):
		return nil, nil, notPlain
	case errors.Is(err, syscall.ENOTDIR):
		return nil, nil, fmt.Errorf("%w: sm.dir: %w: name a directory", mpool.ErrInvalid, err)
	case errors.Is(err, fs.ErrPermission):
		return nil, nil, fmt.Errorf("%w: %w: to share a pool between users, create it with sm.group and sm.mode 0660", mpool.ErrInvalid, err)
	case err != nil:
		return nil, nil, sys.Failed(err, "opening a segment")
	}
	info, err := file.Stat()
	if err != nil {
		return nil, nil, errors.Join(sys.Failed(err, "examining a segment"), file.Close())
	}
	if !info.Mode().IsRegular() {
		return nil, nil, errors.Join(notPlain, file.Close())
	}
	return file, info, nil
}

// setAccess does not leave the mode to the umask.
func setAccess(file *os.File, o Options) error {
	if o.GID >= 0 {
		if err := file.Chown(-1, o.GID); sys.ResourceFailure(err) {
			return sys.Failed(err, "setting sm.group")
		} else if err != nil {
			return fmt.Errorf("%w: sm.group %d: %w: choose a group that this user is in", mpool.ErrInvalid, o.GID, err)
		}
	}
	if err := file.Chmod(o.Mode); err != nil {
		return sys.Failed(err, "setting sm.mode")
	}
	return nil
}
