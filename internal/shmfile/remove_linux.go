package shmfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/step"
	"github.com/mcapool/mcapool/internal/sys"
)

// The reasons for which Remove leaves a sound segment.
var (
	ErrInUse      = errors.New("it has a living peer")
	ErrPersistent = errors.New("it is persistent")
	ErrKept       = errors.New("it has names, or a queue with messages or a topic")
)

// Remove deletes a segment that no living process has open. One that is persistent, or
// that its contents keep, goes only if asked. A dry run gives the same answer, and deletes nothing.
func Remove(dir, name string, persistent, dryRun bool) error {
	return visit(dir, name, func(f *Files) error { return f.removeIfIdle(persistent, dryRun) })
}

func (f *Files) removeIfIdle(persistent, dryRun bool) (err error) {
	if f.meta, _, err = openPlain(f.metaPath(), os.O_RDWR); errors.Is(err, errAbsent) {
		return f.removeLoneData(dryRun)
	} else if err != nil {
		return err
	}
	// Testing first keeps a sweep over many segments from holding up those in use.
	busy, err := inUse(f.meta)
	if err == nil && !busy && !dryRun {
		if f.locks, err = reopen(f.meta); err == nil {
			var alone bool
			alone, err = f.lockAlone()
			busy = !alone
		}
	}
	if err != nil {
		return err
	}
	head, err := f.readHead()
	switch {
	case err != nil:
		return err
	case busy:
		return ErrInUse
	case !f.named():
		return errAbsent
	case !persistent && !disposable(head):
		return ErrPersistent
	case !persistent:
		if stays, err := f.stays(head); stays || err != nil {
			return cmp.Or(err, ErrKept)
		}
	}
	if err := f.checkRemovable(f.meta); err != nil || dryRun {
		return err
	}
	return f.remove()
}

// removeLoneData removes a data file that has lost its metadata, unless it has peers.
// The caller has found no metadata, or has just created it.
func (f *Files) removeLoneData(dryRun bool) (err error) {
	data, _, err := openPlain(f.dataPath(), os.O_RDWR)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, data.Close()) }()
	if idle, err := sys.SetLock(data, dataByte, sys.Exclusive); !idle {
		if peers, _ := sys.SetLock(data, dataByte, sys.Shared); !peers {
			return cmp.Or(err, errAbsent) // another process is removing it
		}
		return cmp.Or(err, ErrInUse)
	}
	if _, err := os.Lstat(f.metaPath()); f.meta == nil && !errors.Is(err, fs.ErrNotExist) || !leadsTo(f.dataPath(), data) {
		return errAbsent // another process has created or removed the segment since
	}
	if err := f.checkRemovable(data); err != nil || dryRun {
		return err
	}
	return cmp.Or(unlink(f.stem+nextSuffix), unlink(f.dataPath()))
}

// checkRemovable returns why this user may not unlink the file.
func (f *Files) checkRemovable(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return sys.Failed(err, "examining a segment")
	}
	if !sys.MayUnlink(f.Volume.Dir, sys.OwnerOf(info)) {
		return fmt.Errorf("%s is another user's: %w", file.Name(), fs.ErrPermission)
	}
	return nil
}

// remove ends the segment and unlinks its files. The caller has it to itself. If the
// error matches fs.ErrPermission, files stay in which the next Open starts afresh.
func (f *Files) remove() error {
	if err := f.setPhase(format.Removed); err != nil {
		return err
	}
	// The metadata goes last, since its lock keeps others from the name until then.
	for _, suffix := range [...]string{nextSuffix, dataSuffix, metaSuffix} {
		if err := unlink(f.stem + suffix); err != nil {
			return err
		}
	}
	return nil
}

func unlink(path string) error {
	step.Point()
	defer step.Point()
	if err := sys.Uninterrupted(func() error { return syscall.Unlink(path) }); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return sys.Failed(err, "removing %s", path)
	}
	return nil
}
