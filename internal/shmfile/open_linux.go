package shmfile

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"syscall"
	"time"

	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// stallLimit is how long to wait for a process that has a segment to itself and
// gets no further.
const stallLimit = 5 * time.Second

var (
	errAgain  = errors.New("another process is creating or removing the segment")
	errAbsent = errors.New("no such segment")
)

// retry calls try until its error is not errAgain. Progress, which may be nil,
// returns something that changes while the awaited process is at work.
func retry(what string, progress func() int64, try func() error) error {
	var seen int64
	since := time.Now()
	for pause := 50 * time.Microsecond; ; pause = min(2*pause, 10*time.Millisecond) {
		if err := try(); !errors.Is(err, errAgain) {
			return err
		}
		if progress != nil {
			if now := progress(); now > seen {
				seen, since = now, time.Now()
			}
		}
		if time.Since(since) > stallLimit {
			return fmt.Errorf("%w: another process has been %s for %v without progress: continue or kill it if it is stopped",
				mpool.ErrUnavailable, what, stallLimit)
		}
		time.Sleep(pause/2 + rand.N(pause)) // rivals must not keep in step
	}
}

// Open joins the named segment, creating it if need be.
func Open(o Options) (*Files, error) {
	volume, err := sys.VolumeOf(o.Dir, o.Dir)
	if err != nil {
		return nil, badDir(err)
	}
	if err := checkPlacement(o, volume); err != nil {
		return nil, err
	}
	o.Size = sys.RoundUp(o.Size, max(volume.PageSize, heap.UnitSize))
	path := stem(o.Dir, o.Name+nodeSuffix(volume))
	backed := func() int64 {
		var info syscall.Stat_t
		_ = syscall.Lstat(path+dataSuffix, &info) // a file that is not there has no blocks
		return info.Blocks
	}
	var f *Files
	attempt := func(open func(*Files, Options) error) error {
		f = &Files{Volume: volume, stem: path, ttl: o.TransitTTL, placement: o.Placement}
		err := open(f, o)
		if err != nil {
			if closeErr := f.Close(); closeErr != nil {
				return errors.Join(err, closeErr)
			}
		}
		return err
	}
	err = retry("creating or removing "+path+metaSuffix, backed, func() error {
		err := attempt((*Files).attach)
		if !errors.Is(err, errAbsent) {
			return err
		}
		if o.AttachOnly {
			return fmt.Errorf("%w: %s has no segment named %q, and sm.create is off: start its creator first: %w",
				mpool.ErrUnavailable, o.Dir, o.Name, fs.ErrNotExist)
		}
		return attempt((*Files).create)
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

func badDir(err error) error {
	if sys.Passing(err) {
		return sys.Failed(err, "examining sm.dir")
	}
	return fmt.Errorf("%w: sm.dir: %w: name a directory that exists", mpool.ErrInvalid, err)
}

func (f *Files) attach(o Options) (err error) {
	f.joined = true
	if f.meta, err = openTrusted(f.metaPath(), o); err != nil {
		return err
	}
	if err := f.readIdentity(); err != nil {
		return err
	}
	if err := f.mapMeta(); err != nil {
		return err
	}
	if _, err := f.phase(); err != nil {
		return err
	}
	if err := f.enter(); err != nil {
		return err
	}
	if o.Size != 0 && o.Size != f.Identity.Size {
		return fmt.Errorf("%w: sm.size is %s, but segment %q exists with %s: leave the size out to take the segment's, or choose another sm.name",
			mpool.ErrInvalid, quantity.Bytes(o.Size), o.Name, quantity.Bytes(f.Identity.Size))
	}
	if o.Persist && !f.Identity.Persist {
		return fmt.Errorf("%w: sm.persist is on, but segment %q was created without it: set it for the creator too", mpool.ErrInvalid, o.Name)
	}
	if f.data, err = openTrusted(f.dataPath(), o); errors.Is(err, errAbsent) {
		return corrupt(f.meta, fmt.Errorf("%w: its data file %s is missing", mpool.ErrCorrupt, f.dataPath()))
	} else if err != nil {
		return err
	}
	if err := checkLength(f.data, f.Identity.Size); err != nil {
		return err
	}
	return f.fillHoles()
}

// enter becomes present in a segment that is ready. Files whose peers all died
// are removed instead, as the last of them would have done.
func (f *Files) enter() error {
	alone, err := f.lockPresence(sys.Exclusive)
	if err != nil {
		return err
	}
	if alone && f.disposable() && f.named() {
		if f.removable() {
			if err := f.remove(); err != nil {
				return err
			}
			return errAbsent
		}
		if heap.PhaseOf(f.mapped) != heap.Ready {
			return fmt.Errorf("%w: another user's process died while creating or removing %s: have that user run mpoolctl gc",
				mpool.ErrUnavailable, f.metaPath())
		}
	}
	ok, err := f.lockPresence(sys.Shared)
	if err != nil {
		return err
	}
	if !ok || heap.PhaseOf(f.mapped) != heap.Ready || !f.named() {
		return errAgain
	}
	return nil
}

// openTrusted opens a segment's file, unless somebody may have planted it. Only
// those whom the options would let write to the segment are trusted to own it.
func openTrusted(path string, o Options) (*os.File, error) {
	file, info, err := openPlain(path, os.O_RDWR)
	if err != nil {
		return nil, err
	}
	group := o.GID
	if group < 0 {
		group = os.Getegid()
	}
	if ownerOf(info) == os.Geteuid() || o.Mode&0o002 != 0 || (o.GID >= 0 || o.Mode&0o020 != 0) && groupOf(info) == group {
		return file, nil
	}
	return nil, errors.Join(
		fmt.Errorf("%w: %s belongs to user %d and group %d, and this is user %d: to share a pool between users, give all of them the same sm.group and sm.mode",
			mpool.ErrInvalid, path, ownerOf(info), groupOf(info), os.Geteuid()),
		file.Close())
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
