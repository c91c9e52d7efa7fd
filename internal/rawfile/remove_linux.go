package rawfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/internal/sys/stdio"
)

// Remove deletes a raw segment that shows no living peer. One that may still be
// wanted goes only if asked. A dry run gives the same answer, and deletes nothing.
func Remove(dir, name string, wanted, dryRun bool) error {
	return remove(dir, name, removal{wanted: wanted, dryRun: dryRun})
}

// Reclaim removes this user's raw segments in dir that have a default name and no
// living peer, and reports whether any went. It leaves those that give an error.
func Reclaim(dir string) (freed bool) {
	entries, _ := stdio.ReadDir(dir) // the caller has a lack of room to report
	for _, entry := range entries {
		// Closing some other file would drop the program's POSIX locks on it.
		if entry.Type().IsRegular() && strings.HasPrefix(entry.Name(), namePrefix) {
			err := remove(dir, entry.Name(), removal{reclaim: true})
			freed = freed || err == nil || errors.Is(err, fs.ErrNotExist)
		}
	}
	return freed
}

type removal struct{ wanted, dryRun, reclaim bool }

func remove(dir, name string, how removal) error {
	f, r, err := inspect(dir, name, os.O_RDWR)
	if err != nil {
		return err
	}
	defer Close(f)
	switch {
	case r.Peers > 0:
		return ErrInUse
	case !how.wanted && r.Wanted() != nil:
		return r.Wanted()
	case !sys.MayUnlink(dir, r.UID) || how.reclaim && r.UID != os.Geteuid():
		return fmt.Errorf("segment %q is another user's: %w", r.Path, fs.ErrPermission)
	case how.dryRun:
		return nil
	}
	// These two locks shut out other removers and new peers until f is closed.
	if named, err := lockName(f, r.Path, r.info); !named {
		return cmp.Or(err, fmt.Errorf("segment %q: %w", r.Path, fs.ErrNotExist))
	}
	if alone, err := tryLock(f, r.Path, unix.F_WRLCK, firstPeerByte, peerBytes); !alone {
		return cmp.Or(err, ErrInUse)
	}
	// Reclaim truncates first, so that another process that finds the file gone also
	// finds its room free. The header stays, so that gc knows the file after a kill here.
	if stat := r.info.Sys().(*syscall.Stat_t); how.reclaim && stat.Nlink == 1 {
		_ = f.Truncate(min(stat.Size, int64(stat.Blksize))) //nolint:unconvert // Blksize has 32 bits on arm64; after an error the pages go with the file
	}
	return unlink(r.Path)
}
