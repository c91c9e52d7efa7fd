package shmfile

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/sys"
)

// MapData maps all the data that the segment can have, under this peer's NUMA policy.
func (f *Files) MapData(align int) ([]byte, error) {
	mem, err := sys.MapShared(int(f.data.Fd()), 0, f.Identity.Greatest(), align)
	if err != nil {
		return nil, err
	}
	sys.OmitFromCore(mem)
	if err := f.place(mem); err != nil {
		return nil, errors.Join(err, sys.Unmap(mem))
	}
	return mem, nil
}

// DataPath returns a path by which other processes can open the data now.
func (f *Files) DataPath() (string, error) {
	if f.stem != "" && leadsTo(f.dataPath(), f.data) {
		return f.dataPath(), nil
	}
	// In a PID namespace, /proc may know this process by another number than getpid does.
	pid, err := os.Readlink("/proc/self")
	if err != nil {
		return "", sys.FailedWithoutProc(err, "finding a path to the pool's file, which has no name")
	}
	return fmt.Sprintf("/proc/%s/fd/%d", pid, f.data.Fd()), nil
}

// BackData backs mem, which maps the data from offset on.
func (f *Files) BackData(offset int, mem []byte) error {
	if err := f.back(f.dataVolume(), f.data, offset, mem); err != nil || !f.Volume.Huge {
		return f.explainUncommitted(err)
	}
	// A peer with another policy may have been first to a huge page.
	return f.placement.Check(mem)
}

// backedBytes returns how much of the data file has pages.
func (f *Files) backedBytes() (int, error) { return backedIn(f.data) }

// MetadataBytes returns the same of the metadata file.
func (f *Files) MetadataBytes() (int, error) { return backedIn(f.meta) }

func backedIn(file *os.File) (int, error) {
	info, err := file.Stat()
	if err != nil {
		return 0, sys.Failed(err, "reading a segment's file")
	}
	return int(sys.BytesBacked(info)), nil
}

// CheckRoom refuses at once what would only fill the file system before it failed.
func (f *Files) CheckRoom(size int) error {
	if f.lacks(f.dataVolume(), size-2*f.Volume.PageSize) {
		return f.explainUncommitted(f.dataVolume().NoRoom(f.data, size))
	}
	return nil
}

// explainUncommitted explains how a pool that is open can lack pages.
func (f *Files) explainUncommitted(err error) error {
	if shortage, ok := errors.AsType[*sys.NoRoomError](err); ok {
		shortage.Context = fmt.Sprintf("; sm.size is %s, of which only a part is committed", quantity.Bytes(f.Size()))
	}
	return err
}

// CommitMeta backs part of the metadata.
func (f *Files) CommitMeta(offset, size int) error { return f.commitIn(f.mapped, 0, offset, size) }

// ReleaseData returns pages to the system, or core.ErrPagesKept.
func (f *Files) ReleaseData(offset, size int) error {
	if !f.pagesMu.TryLock() { // a Resize has it for long, and the caller has the heap's mutex
		return core.ErrPagesKept
	}
	defer f.pagesMu.Unlock()
	if f.keepers > 0 {
		return core.ErrPagesKept
	}
	if ok, err := sys.SetLock(f.locks, pagesByte, sys.Exclusive); !ok {
		return cmp.Or(err, core.ErrPagesKept)
	}
	err := sys.Punch(f.data, offset, size)
	if errors.Is(err, errors.ErrUnsupported) {
		err = core.ErrPagesKept
	}
	_, unlockErr := sys.SetLock(f.locks, pagesByte, sys.Unlocked)
	return errors.Join(err, unlockErr)
}

// KeepPages implements core.SharedSource.
func (f *Files) KeepPages() error {
	f.pagesMu.Lock()
	defer f.pagesMu.Unlock()
	if f.keepers == 0 {
		if err := awaitShared(f.locks, pagesByte, "trimming or resizing ", f.progress); err != nil {
			return err
		}
	}
	f.keepers++
	return nil
}

// AllowRelease implements core.SharedSource.
func (f *Files) AllowRelease() (err error) {
	f.pagesMu.Lock()
	defer f.pagesMu.Unlock()
	if f.keepers--; f.keepers == 0 {
		_, err = sys.SetLock(f.locks, pagesByte, sys.Unlocked)
	}
	return err
}

// awaitShared takes a shared lock, once whoever is doing something has finished.
func awaitShared(file *os.File, at int, doing string, progress func() int64) error {
	return retry(doing+file.Name(), progress, func() error {
		if ok, err := sys.SetLock(file, at, sys.Shared); !ok {
			return cmp.Or(err, errAgain)
		}
		return nil
	})
}
