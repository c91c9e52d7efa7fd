package rawfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/sys"
)

// Remove deletes a raw segment that shows no living peer. One that may still be
// wanted goes only if asked. A dry run gives the same answer, and deletes nothing.
func Remove(dir, name string, wanted, dryRun bool) error {
	f, r, err := inspect(dir, name, os.O_RDWR)
	if err != nil {
		return err
	}
	defer Close(f)
	switch {
	case r.Peers > 0:
		return ErrInUse
	case !wanted && r.Wanted() != nil:
		return r.Wanted()
	case !sys.MayUnlink(dir, r.UID):
		return fmt.Errorf("segment %q is another user's: %w", r.Path, fs.ErrPermission)
	case dryRun:
		return nil
	}
	if err := r.lockExclusive(f); err != nil {
		return err
	}
	return unlink(r.Path)
}

// Reclaim removes this user's raw segments in dir that have a default name and no
// living peer, and reports whether any went. It leaves those that give an error.
func Reclaim(dir string) (freed bool) {
	names, _ := regularFiles(dir) // the caller has a lack of room to report
	for _, name := range names {
		// Closing some other file would drop the program's POSIX locks on it.
		if strings.HasPrefix(name, namePrefix) && reclaim(dir, name) {
			freed = true
		}
	}
	return freed
}

func reclaim(dir, name string) (freed bool) {
	f, r, err := inspect(dir, name, os.O_RDWR)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	defer Close(f)
	if r.UID != os.Geteuid() || r.Peers > 0 || r.Wanted() != nil || !sys.MayUnlink(dir, r.UID) {
		return false
	}
	if err := r.lockExclusive(f); err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	// Truncate before unlinking, so that another process that finds the file gone also
	// finds its room free. The header stays, so that gc knows the file after a kill here.
	if stat := r.info.Sys().(*syscall.Stat_t); stat.Nlink == 1 {
		_ = f.Truncate(min(stat.Size, int64(stat.Blksize))) //nolint:unconvert // Blksize has 32 bits on arm64; after an error the pages go with the file
	}
	return unlink(r.Path) == nil
}

// lockExclusive shuts out peers and other removers until f is closed.
func (r Report) lockExclusive(f *os.File) error {
	named, err := lockName(f, r.Path, r.info)
	if err != nil {
		return err
	} else if !named {
		return fmt.Errorf("segment %q: %w", r.Path, fs.ErrNotExist)
	}
	alone, err := tryLock(f, r.Path, unix.F_WRLCK, firstPeerByte, peerBytes)
	if err == nil && !alone {
		return ErrInUse
	}
	return err
}
