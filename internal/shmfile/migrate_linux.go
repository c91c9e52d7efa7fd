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
	"github.com/mcapool/mcapool/mpool"
)

// awaitOldPeers returns why a segment of an earlier version is not this process's alone.
func (f *Files) awaitOldPeers(head format.Head) error {
	// Without a slot's lock, it is a process that is joining, leaving or migrating.
	if attached, err := sys.AnyLocked(f.locks, firstSlotByte, format.MaxPeers); !attached {
		return cmp.Or(err, errAgain)
	}
	return fmt.Errorf("%w: segment %q has format version %d and peers of an earlier release: stop them all, and then start this program; mpoolctl peers lists them",
		mpool.ErrUnavailable, f.name, head.Version)
}

// migrate gives an idle persistent segment of version 1 new metadata, and leaves its
// data where it is. The caller has the old metadata to itself.
//
// The rename is the one step that changes the segment, so a kill leaves either version
// whole. It also turns away a version 1 peer that has read the old header already:
// once that has its lock, it finds that the name leads elsewhere.
func (f *Files) migrate(o Options) error {
	_, contents, err := f.readVersion1()
	if err != nil {
		return err
	}
	if err := f.checkRemovable(f.meta); err != nil {
		return fmt.Errorf("%w: segment %q has format version 1, and migrating it replaces a file: have its owner or root open it once with this release: %w",
			mpool.ErrUnavailable, f.name, err)
	}
	path := f.stem + nextSuffix
	if err := unlink(path); err != nil {
		return err
	}
	next := &Files{Identity: f.Identity, Volume: f.Volume, stem: f.stem}
	next.Identity.OnDemand = o.OnDemand // which version 1 did not store
	if next.Identity.MaxSize, err = f.maxSizeFor(o, f.Identity.Size); err != nil {
		return err
	}
	if next.meta, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
		return cannotCreate(err)
	}
	if err = errors.Join(next.restore(f.meta, contents), next.Close()); err == nil {
		step.Point()
		if err = os.Rename(path, f.metaPath()); err != nil {
			err = sys.Failed(err, "replacing a segment's metadata")
		}
		step.Point()
	}
	if err != nil {
		return errors.Join(fmt.Errorf("migrating segment %q, which was left as it is: %w", f.name, err), unlink(path))
	}
	f.present = false
	return f.retireOldMeta()
}

// retireOldMeta turns away a version 1 child that has inherited the replaced file and
// not joined yet. A file that still has a name, now or after a power cut, stays whole.
func (f *Files) retireOldMeta() error {
	dir, err := os.Open(f.Volume.Dir)
	if err == nil {
		err = errors.Join(dir.Sync(), dir.Close())
	}
	var info syscall.Stat_t
	if err != nil || syscall.Fstat(int(f.meta.Fd()), &info) != nil || info.Nlink > 0 {
		return nil
	}
	return f.editHead(f.Identity.Write)
}

// restore fills a new, empty f.meta, and gives it the old file's owner and mode.
func (f *Files) restore(old *os.File, contents format.Contents) error {
	info, err := old.Stat()
	if err != nil {
		return sys.Failed(err, "examining a segment")
	}
	if err = f.meta.Chown(sys.OwnerOf(info), sys.GroupOf(info)); errors.Is(err, fs.ErrPermission) {
		// A user can give a file to a group, and not to another user.
		if err = f.meta.Chown(-1, sys.GroupOf(info)); errors.Is(err, fs.ErrPermission) && info.Mode()>>3&0o7 == info.Mode()&0o7 {
			err = nil // the group makes no difference
		}
	}
	if err := cmp.Or(err, f.meta.Chmod(info.Mode().Perm())); err != nil {
		return sys.Failed(err, "preparing new metadata")
	}
	if err := sys.Truncate(f.meta, f.metaSize(), "the new metadata"); err != nil {
		return err
	}
	if err := f.mapMeta(); err != nil {
		return err
	}
	if err := f.Identity.CommitFixed(f.CommitMeta); err != nil {
		return err
	}
	f.Identity.Write(f.mapped)
	if err := format.Restore(f.mapped, f.Identity, contents, f.CommitMeta); err != nil {
		return err
	}
	format.SetPhase(f.mapped, format.Ready)
	// On a disk, the old file may have been safe from a power cut for a long time.
	if err := f.meta.Sync(); err != nil {
		return sys.Failed(err, "syncing new metadata")
	}
	return nil
}
