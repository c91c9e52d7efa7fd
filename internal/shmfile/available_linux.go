package shmfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// Available tries what every segment in dir needs of the system, or with unnamed every
// memfd segment. It leaves a lack of resources, and a mistake in dir, for Open to report.
func Available(dir string, unnamed bool) error {
	if err := sys.ReserveStdio(); err != nil {
		return err
	}
	if err := probe(dir, unnamed); !sys.ResourceFailure(err) {
		return err
	}
	return nil
}

func probe(dir string, unnamed bool) (err error) {
	var file *os.File
	if unnamed {
		if file, err = memfd("mcapool"); err != nil {
			return fmt.Errorf("%w: let the sandbox allow it, or set sm.backing to file", err)
		}
	} else if file, err = os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0); errors.Is(err, fs.ErrNotExist) && dir == DefaultDir {
		return fmt.Errorf("%w: this machine has no %s: set sm.dir to a directory on a tmpfs, or sm.backing to memfd", mpool.ErrUnavailable, dir)
	} else if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }() // nothing was written
	// A directory that is only closed to this user may still have a segment to join.
	if !unnamed && errors.Is(unix.Access(dir, unix.W_OK), unix.EROFS) {
		return cannotCreate(&fs.PathError{Op: "access", Path: dir, Err: unix.EROFS})
	}
	if _, err := os.Stat(sys.ProcPath(file)); errors.Is(err, fs.ErrNotExist) {
		return sys.FailedWithoutProc(err, "a peer opens its segment again for its locks")
	}
	if _, err := sys.IsLocked(file, presenceByte); errors.Is(err, sys.ErrNoLocks) {
		return err
	}
	return nil
}
