package shmfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/numa"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// Files is one peer's hold on a segment's files.
type Files struct {
	Identity format.Identity
	Volume   sys.Volume

	name          string // for messages
	stem          string // empty if the files have no names
	meta, data    *os.File
	locks         *os.File // a description of meta that is neither mapped nor passed on
	exported      *os.File // the description of meta that children inherit
	exports       int
	mapped        []byte // meta, up to the areas
	queues, names []byte // the areas, which may be nil
	backlog       int
	present       bool // locks has the presence byte, and the header is sound
	ttl           time.Duration
	placement     numa.Placement
	joined        bool // another peer created the files

	pagesMu sync.Mutex
	keepers int

	reclaimed atomic.Int64 // when reclaim last ran, in Unix nanoseconds
}

func (f *Files) metaPath() string { return f.stem + metaSuffix }
func (f *Files) dataPath() string { return f.stem + dataSuffix }

func (f *Files) metaSize() int { return sys.RoundUp(f.Identity.MetadataSize(), f.Volume.PageSize) }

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

// readHead checks that f.meta is a whole metadata file, and sets f.Identity.
func (f *Files) readHead() (format.Head, error) {
	start := make([]byte, format.HeadSize)
	n, err := f.meta.ReadAt(start, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return format.Head{}, sys.Failed(err, "reading a segment's header")
	}
	head, err := format.ReadHead(start[:n])
	if err != nil {
		return head, corrupt(f.meta, err)
	}
	f.Identity = head.Identity
	if head.Phase == format.Ready && head.Version == format.Version {
		err = checkLength(f.meta, f.metaSize())
	}
	return head, err
}

// editHead maps the header for edit, since a hugetlbfs has no write call.
func (f *Files) editHead(edit func(meta []byte)) error {
	page, err := sys.MapShared(int(f.meta.Fd()), 0, f.Volume.PageSize, f.Volume.PageSize)
	if err != nil {
		return err
	}
	edit(page)
	return sys.Unmap(page)
}

func (f *Files) setPhase(phase format.Phase) error {
	if f.mapped != nil {
		format.SetPhase(f.mapped, phase)
		return nil
	}
	return f.editHead(func(meta []byte) { format.SetPhase(meta, phase) })
}

func (f *Files) mapMeta() (err error) {
	f.mapped, err = sys.MapSparseFile(int(f.meta.Fd()), 0, f.metaSize(), f.Volume.PageSize)
	return err
}

// reopen returns another description of a metadata file, which has locks of its own.
func reopen(meta *os.File) (*os.File, error) {
	fd, err := openFD(sys.ProcPath(meta), 0)
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%w: user %d may not open %s: create the pool with sm.group, or with sm.backing memfd: %w",
			mpool.ErrInvalid, os.Geteuid(), meta.Name(), fs.ErrPermission)
	} else if err != nil {
		return nil, sys.FailedWithoutProc(err, "opening %s again for its locks", meta.Name())
	}
	return os.NewFile(uintptr(fd), meta.Name()), nil
}

// lockAlone tries to take the presence byte exclusively, and reports whether the
// segment has no other peer, nor a child on its way to becoming one. If it has
// only such a child, the lock is taken all the same.
func (f *Files) lockAlone() (bool, error) {
	if ok, err := sys.SetLock(f.locks, presenceByte, sys.Exclusive); !ok {
		return false, err
	}
	awaited, err := awaitsChild(f.locks)
	return !awaited && err == nil, err
}

func awaitsChild(meta *os.File) (bool, error) {
	const toTheEnd = 0
	return sys.AnyLocked(meta, firstExportByte, toTheEnd)
}

// leadsTo reports whether path names the open file.
func leadsTo(path string, file *os.File) bool {
	there, err := os.Lstat(path)
	here, statErr := file.Stat()
	return err == nil && statErr == nil && os.SameFile(there, here)
}

// named reports whether the segment's name still leads to this metadata.
func (f *Files) named() bool { return f.stem != "" && leadsTo(f.metaPath(), f.meta) }

// Unlinked reports whether the name has ceased to lead to either file.
func (f *Files) Unlinked() bool {
	return f.stem != "" && (!f.named() || !leadsTo(f.dataPath(), f.data))
}

// Close leaves the segment, and removes its files if no other peer is there.
func (f *Files) Close() error {
	var errs []error
	if f.exported != nil { // first, so that a child that was never started is not awaited
		errs = append(errs, f.exported.Close())
	}
	if f.present {
		errs = append(errs, f.leave())
	}
	for _, mem := range [...][]byte{f.mapped, f.queues, f.names} {
		if mem != nil {
			errs = append(errs, sys.Unmap(mem))
		}
	}
	for _, file := range [...]*os.File{f.locks, f.meta, f.data} {
		if file != nil {
			errs = append(errs, file.Close())
		}
	}
	return errors.Join(errs...)
}
