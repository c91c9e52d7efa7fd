package shmfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/step"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// create makes the named files, or returns errAgain if another process did first.
func (f *Files) create(o Options) error {
	if err := f.createMeta(o); err != nil {
		return err
	}
	err := f.createData(o)
	if errors.Is(err, fs.ErrExist) {
		return f.withdrawMeta(o)
	}
	if err != nil {
		return err
	}
	return f.finishCreating(o)
}

// withdrawMeta removes new metadata, because a data file has the name. That may be all
// that is left of a persistent segment, so it goes only if the name is a default one.
func (f *Files) withdrawMeta(o Options) error {
	format.SetPhase(f.mapped, format.Removed)
	err := fmt.Errorf("%w: %s is in the way, without the metadata that belongs to it: remove it with mpoolctl gc once no process uses it, or choose another sm.name",
		mpool.ErrInvalid, f.dataPath())
	if o.DefaultName && !o.Persist {
		if stays := f.removeLoneData(false); stays == nil || errors.Is(stays, errAbsent) {
			err = errAgain
		}
	}
	return cmp.Or(unlink(f.metaPath()), err)
}

func (f *Files) createData(o Options) (err error) {
	step.Point()
	f.data, err = os.OpenFile(f.dataPath(), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	step.Point()
	if err != nil {
		return cannotCreate(err)
	}
	return setAccess(f.data, o)
}

func cannotCreate(err error) error {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EROFS) {
		return fmt.Errorf("%w: %w: set sm.dir to a directory that this user may write to", mpool.ErrUnavailable, err)
	}
	return sys.CreateFailed(err, "a segment in sm.dir")
}

// createMeta prepares the metadata file out of sight, then gives it its name.
func (f *Files) createMeta(o Options) error {
	fd, err := openFD(o.Dir, unix.O_TMPFILE)
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EISDIR) {
		draft := fmt.Sprintf("%s.%016x.new", f.stem, rand.Uint64())
		if fd, err = openFD(draft, unix.O_CREAT|unix.O_EXCL); err == nil {
			defer func() { _ = unlink(draft) }() // at worst one page is left behind
		}
	}
	if err != nil {
		return cannotCreate(&os.PathError{Op: "open", Path: o.Dir, Err: err})
	}
	f.meta = os.NewFile(uintptr(fd), f.metaPath())
	if err := setAccess(f.meta, o); err != nil {
		return err
	}
	if err := f.startMeta(o); err != nil {
		// The room may have gone to a rival that is creating this very segment.
		if _, absent := os.Lstat(f.metaPath()); absent == nil && errors.Is(err, mpool.ErrNoMemory) {
			return errAgain
		}
		return err
	}
	step.Point()
	defer step.Point()
	err = sys.Link(f.meta, f.metaPath())
	if errors.Is(err, fs.ErrExist) {
		return errAgain
	}
	if err != nil {
		return cannotCreate(&os.PathError{Op: "link", Path: f.metaPath(), Err: err})
	}
	return nil
}

func openFD(path string, flags int) (fd int, err error) {
	err = sys.Uninterrupted(func() error {
		fd, err = unix.Open(path, flags|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
		return err
	})
	return fd, err
}

// startMeta gives a new f.meta its header, and takes the presence byte.
func (f *Files) startMeta(o Options) (err error) {
	if err := f.writeHeader(o); err != nil {
		return err
	}
	if f.locks, err = reopen(f.meta); err != nil {
		return err
	}
	f.present, err = sys.SetLock(f.locks, presenceByte, sys.Exclusive)
	return err
}

// writeHeader sizes and maps an empty f.meta, and makes it a new segment's.
func (f *Files) writeHeader(o Options) (err error) {
	f.Identity = format.Identity{ID: rand.Uint64() | 1, Size: o.Size, Persist: o.Persist, DefaultName: o.DefaultName, TransitTTL: o.TransitTTL, OnDemand: o.OnDemand}
	if o.Size == 0 {
		f.Identity.Size = sys.RoundUp(DefaultSize, f.Volume.PageSize)
	}
	if f.Identity.MaxSize, err = f.maxSizeFor(o, f.Identity.Size); err != nil {
		return err
	}
	if err := f.checkHugePages(o); err != nil {
		return err
	}
	if err := sys.Truncate(f.meta, f.metaSize(), "a segment's metadata"); err != nil {
		return err
	}
	if err := f.mapMeta(); err != nil {
		return err
	}
	if err := f.CommitMeta(0, f.Volume.PageSize); err != nil {
		return f.explainShortage(o, err)
	}
	f.Identity.Write(f.mapped)
	format.SetPhase(f.mapped, format.Creating)
	return nil
}

// checkHugePages counts before the header takes a page, so that a refusal gives
// the numbers that the user sees.
func (f *Files) checkHugePages(o Options) error {
	if !f.Volume.Huge {
		return nil
	}
	if f.lacks(f.Volume, f.needed(o)) || !o.OnDemand && f.lacks(f.dataVolume(), f.Identity.Size) {
		return f.explainShortage(o, &sys.NoRoomError{})
	}
	return nil
}

// finishCreating backs new files, and lets other peers in.
func (f *Files) finishCreating(o Options) error {
	if err := sys.Truncate(f.data, f.Identity.Size, "the segment"); err != nil {
		return err
	}
	if f.lacks(f.Volume, f.needed(o)-f.Volume.PageSize) {
		return f.explainShortage(o, &sys.NoRoomError{})
	}
	err := f.Identity.CommitFixed(f.CommitMeta)
	if err == nil {
		err = f.prepareData(o)
	}
	if err != nil {
		_ = f.data.Truncate(0) // so that the message gives the room that there was
		return f.explainShortage(o, err)
	}
	format.SetPhase(f.mapped, format.Ready)
	return f.admitOthers()
}

// prepareData places and backs the data before any other peer can ask for a page.
func (f *Files) prepareData(o Options) error {
	mem, err := f.MapData(f.Volume.PageSize)
	if err != nil {
		return err
	}
	if o.OnDemand {
		return sys.Unmap(mem)
	}
	if err = f.back(f.dataVolume(), f.data, 0, mem[:f.Identity.Size]); err == nil {
		format.MarkCommitted(f.mapped, f.Identity)
	}
	return errors.Join(err, sys.Unmap(mem))
}

// needed returns what a new segment takes of its file system at once.
func (f *Files) needed(o Options) int {
	size := f.Identity.FixedMetadata(f.Volume.PageSize)
	if !o.OnDemand {
		size += f.Identity.Size
	}
	return size
}

func (f *Files) explainShortage(o Options, err error) error {
	if !errors.Is(err, mpool.ErrNoMemory) {
		return err
	}
	if _, lacksRoom := errors.AsType[*sys.NoRoomError](err); !lacksRoom { // a mapping was refused, and the error says why
		return fmt.Errorf("%w; sm.size is %s", err, quantity.Bytes(f.Identity.Size))
	}
	volume, size := f.Volume, f.needed(o)
	if room, _ := volume.Room(f.meta); volume.Huge && !o.OnDemand && f.placement.Bound() != nil && room >= size {
		volume, size = f.dataVolume(), f.Identity.Size
	}
	// A cgroup that refused half-way may have room again by now.
	now := volume.NoRoom(f.meta, size)
	for _, cause := range [...]error{now, err} {
		if shortage, ok := errors.AsType[*sys.NoRoomError](cause); ok && shortage.Limit != nil {
			return fmt.Errorf("%w; sm.size is %s: lower it, or write it as a percentage", cause, quantity.Bytes(f.Identity.Size))
		} else if ok && shortage.Quota {
			now = &sys.NoRoomError{Dir: volume.Dir, Size: size, Quota: true}
		}
	}
	return fmt.Errorf("%w; sm.size is %s: lower it, choose another sm.dir, or see what mpoolctl ls and gc find there", now, quantity.Bytes(f.Identity.Size))
}

// CreateUnnamed makes a segment of two memfds. The caller has called sys.ReserveStdio.
func CreateUnnamed(o Options) (_ *Files, err error) {
	f := &Files{ttl: o.TransitTTL, backlog: o.Backlog, placement: o.Placement}
	defer func() {
		if err != nil {
			err = errors.Join(err, f.Close())
		}
	}()
	if f.meta, err = memfd("mcapool" + metaSuffix); err != nil {
		return nil, err
	}
	if f.data, err = memfd("mcapool" + dataSuffix); err != nil {
		return nil, err
	}
	if f.Volume, err = sys.VolumeOf(sys.ProcPath(f.meta), unnamedDir); err != nil {
		return nil, sys.FailedWithoutProc(err, "examining a memfd")
	}
	o.roundSizes(f.Volume)
	if err := f.startMeta(o); err != nil {
		return nil, err
	}
	if err := f.finishCreating(o); err != nil {
		return nil, err
	}
	// No peer can then make another fault by cutting the files short.
	for _, file := range [...]*os.File{f.meta, f.data} {
		if _, err := unix.FcntlInt(file.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_SEAL); err != nil {
			return nil, sys.Failed(err, "sealing a memfd")
		}
	}
	return f, nil
}

// unnamedDir is where messages say that a memfd lies.
const unnamedDir = "the machine's memory"

func memfd(label string) (*os.File, error) {
	fd, err := unix.MemfdCreate(label, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, sys.Failed(err, "memfd_create")
	}
	return os.NewFile(uintptr(fd), "memfd:"+label), nil
}
