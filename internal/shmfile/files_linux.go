package shmfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/internal/numa"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/step"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// Files is one peer's hold on a segment's files.
type Files struct {
	Identity heap.Identity
	Volume   sys.Volume

	stem       string // empty if the files have no names
	meta, data *os.File
	locks      *os.File // a description of meta that is neither mapped nor passed on
	mapped     []byte   // all of meta
	present    bool     // locks has the presence byte
	ttl        time.Duration
	placement  numa.Placement
	joined     bool // another peer created the files

	pagesMu sync.Mutex
	keepers int
}

func (f *Files) metaPath() string { return f.stem + metaSuffix }
func (f *Files) dataPath() string { return f.stem + dataSuffix }

func (f *Files) metaSize() int {
	size, _ := heap.MetadataSize(f.Identity.Size)
	return sys.RoundUp(size, f.Volume.PageSize)
}

// corrupt adds the file and the remedy to what is wrong with it.
func corrupt(file *os.File, err error) error {
	if errors.Is(err, errors.ErrUnsupported) {
		return fmt.Errorf("%s: %w", file.Name(), err)
	}
	return fmt.Errorf("%s: %w; the file was left as it is: choose another sm.name, or delete it if nothing needs it", file.Name(), err)
}

func checkLength(file *os.File, want int) error {
	info, err := file.Stat()
	if err != nil {
		return sys.Failed(err, "reading a segment's file")
	}
	if info.Size() < int64(want) {
		return corrupt(file, fmt.Errorf("%w: it was cut to %s from %s", mpool.ErrCorrupt, quantity.Bytes(info.Size()), quantity.Bytes(want)))
	}
	return nil
}

// readIdentity checks that f.meta is a whole metadata file.
func (f *Files) readIdentity() error {
	head := make([]byte, heap.IdentitySize)
	n, err := f.meta.ReadAt(head, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return sys.Failed(err, "reading a segment's header")
	}
	if f.Identity, err = heap.ReadIdentity(head[:n]); err != nil {
		return corrupt(f.meta, err)
	}
	return checkLength(f.meta, f.metaSize())
}

// mapMeta maps f.meta, and opens it again for the locks.
func (f *Files) mapMeta() (err error) {
	if f.mapped, err = sys.MapShared(int(f.meta.Fd()), 0, f.metaSize(), f.Volume.PageSize); err != nil {
		return err
	}
	if f.locks, err = os.OpenFile(sys.ProcPath(f.meta), os.O_RDWR, 0); errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w: user %d may not open %s: create the pool with sm.group, or with sm.backing memfd: %w",
			mpool.ErrInvalid, os.Geteuid(), f.meta.Name(), fs.ErrPermission)
	} else if err != nil {
		return sys.Failed(err, "opening %s again for its locks, which needs /proc", f.meta.Name())
	}
	return nil
}

func (f *Files) phase() (heap.Phase, error) {
	phase := heap.PhaseOf(f.mapped)
	if phase != heap.Creating && phase != heap.Ready && phase != heap.Removed {
		return 0, corrupt(f.meta, fmt.Errorf("%w: its header has the phase %#x", mpool.ErrCorrupt, uint64(phase)))
	}
	return phase, nil
}

// lockPresence tries to take the presence byte, or to change how it is held.
func (f *Files) lockPresence(kind sys.LockKind) (bool, error) {
	ok, err := sys.SetLock(f.locks, presenceByte, kind)
	f.present = f.present || ok
	return ok, err
}

// named reports whether the segment's name still leads to these files.
func (f *Files) named() bool {
	if f.stem == "" {
		return false
	}
	there, err := os.Lstat(f.metaPath())
	here, statErr := f.meta.Stat()
	return err == nil && statErr == nil && os.SameFile(there, here)
}

// removable reports whether this user may unlink the files. In a sticky
// directory such as /dev/shm, another user's peer may not.
func (f *Files) removable() bool {
	file, err := f.meta.Stat()
	dir, dirErr := os.Stat(f.Volume.Dir)
	if err != nil || dirErr != nil {
		return false
	}
	me := os.Geteuid()
	mine := me == 0 || ownerOf(file) == me || ownerOf(dir) == me
	return (mine || dir.Mode()&fs.ModeSticky == 0) && sys.Uninterrupted(func() error { return syscall.Access(f.Volume.Dir, 0o3) }) == nil
}

func ownerOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }
func groupOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Gid) }

// remove unlinks the files. The caller has the presence byte to itself.
func (f *Files) remove() error {
	heap.SetPhase(f.mapped, heap.Removed)
	// A data file without its metadata would be in the way of the name for good.
	if err := unlink(f.dataPath()); err != nil {
		return err
	}
	return unlink(f.metaPath())
}

func unlink(path string) error {
	step.Point()
	defer step.Point()
	if err := sys.Uninterrupted(func() error { return syscall.Unlink(path) }); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return sys.Failed(err, "removing %s", path)
	}
	return nil
}

// Close leaves the segment, and removes its files if no other peer is there.
func (f *Files) Close() error {
	var errs []error
	if f.present {
		errs = append(errs, f.leave())
	}
	if f.mapped != nil {
		errs = append(errs, sys.Unmap(f.mapped))
	}
	for _, file := range [...]*os.File{f.locks, f.meta, f.data} {
		if file != nil {
			errs = append(errs, file.Close())
		}
	}
	return errors.Join(errs...)
}

// leave unlocks before it tries for the exclusive lock, so that of several peers
// who leave at once, one at least gets it. Closing would not do: a child that is
// between fork and exec keeps the description open.
func (f *Files) leave() error {
	for _, at := range [...]int{pagesByte, presenceByte} {
		if _, err := sys.SetLock(f.locks, at, sys.Unlocked); err != nil {
			return err
		}
	}
	if phase, err := f.phase(); err != nil || f.Identity.Persist && phase == heap.Ready {
		return err
	}
	alone, err := f.lockPresence(sys.Exclusive)
	if !alone {
		return err
	}
	if f.disposable() && f.named() && f.removable() {
		err = f.remove()
	}
	_, unlockErr := sys.SetLock(f.locks, presenceByte, sys.Unlocked)
	return errors.Join(err, unlockErr)
}

// disposable reports whether the files should go once they have no peer.
func (f *Files) disposable() bool {
	return !f.Identity.Persist || heap.PhaseOf(f.mapped) != heap.Ready
}
