package shmfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// List returns the sorted names of the segments in dir that are this node's.
func List(dir string) ([]string, error) {
	volume, statErr := sys.VolumeOf(dir, dir)
	entries, err := os.ReadDir(dir)
	if err := cmp.Or(err, statErr); err != nil {
		return nil, badDir(err)
	}
	var names []string
	for _, entry := range entries {
		name, prefixed := strings.CutPrefix(entry.Name(), filePrefix)
		if name, ok := strings.CutSuffix(name, nodeSuffix(volume)+metaSuffix); ok && prefixed && CheckName(name) == nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}

// Report describes a segment at about one moment.
type Report struct {
	heap.Identity
	heap.Usage
	Info     fs.FileInfo // of the metadata file
	DataPath string
	Ready    bool         // or else it is being created or removed, or was when its process died
	InUse    bool         // a living process has it open
	Alive    map[int]bool // by slot
	Problems []string     // only if they were asked for
	Space    heap.Space   // only from Survey
}

// Inspect reads a segment without joining it, and changes nothing. With check it
// also verifies the heap's invariants.
func Inspect(dir, name string, check bool) (Report, error) {
	return inspect(dir, name, func(f *Files, view heap.View, report *Report) {
		if check {
			report.Problems = append(f.dataProblems(), view.Problems()...)
		}
	})
}

// Survey is [Inspect] with a map of the data in at most so many stretches.
func Survey(dir, name string, stretches int) (Report, error) {
	return inspect(dir, name, func(_ *Files, view heap.View, report *Report) { report.Space = view.Space(stretches) })
}

// inspect lets more add to the report of a segment that is ready.
func inspect(dir, name string, more func(*Files, heap.View, *Report)) (report Report, err error) {
	err = visit(dir, name, os.O_RDONLY, func(f *Files) error {
		report = Report{Identity: f.Identity, DataPath: f.dataPath(), Alive: map[int]bool{}}
		if report.Info, err = f.meta.Stat(); err != nil {
			return sys.Failed(err, "reading a segment's file")
		}
		if report.InUse, err = sys.IsLocked(f.meta, presenceByte); err != nil {
			return err
		}
		// Until it is ready, the metadata may have holes that a full tmpfs cannot fill.
		if report.Ready = heap.PhaseOf(f.mapped) == heap.Ready; !report.Ready {
			return nil
		}
		view := heap.NewView(f.mapped, f.Identity)
		report.Usage = view.Usage()
		for _, peer := range report.Peers {
			if report.Alive[peer.Slot], err = sys.IsLocked(f.meta, firstSlotByte+peer.Slot); err != nil {
				return err
			}
		}
		more(f, view, &report)
		return nil
	})
	return report, err
}

func (f *Files) dataProblems() []string {
	info, err := os.Lstat(f.dataPath())
	whole := err == nil && info.Mode().IsRegular() && info.Size() >= int64(f.Identity.Size)
	if whole || heap.PhaseOf(f.mapped) != heap.Ready {
		return nil
	}
	return []string{fmt.Sprintf("the data file %s is missing, too short or not a regular file", f.dataPath())}
}

// visit calls use with a segment's metadata file, checked and mapped.
func visit(dir, name string, access int, use func(*Files) error) (err error) {
	if err := CheckName(name); err != nil {
		return err
	}
	f := new(Files)
	defer func() { err = errors.Join(err, f.Close()) }()
	if f.Volume, err = sys.VolumeOf(dir, dir); err != nil {
		return badDir(err)
	}
	f.stem = stem(dir, name+nodeSuffix(f.Volume))
	if f.meta, _, err = openPlain(f.metaPath(), access); errors.Is(err, errAbsent) {
		return fmt.Errorf("%s has no segment named %q: mpoolctl ls lists them: %w", dir, name, fs.ErrNotExist)
	} else if err != nil {
		return err
	}
	if err := f.readIdentity(); err != nil {
		return err
	}
	if access == os.O_RDONLY {
		f.mapped, err = sys.MapReadOnly(int(f.meta.Fd()), f.metaSize())
	} else {
		err = f.mapMeta()
	}
	if err == nil {
		_, err = f.phase()
	}
	if err != nil {
		return err
	}
	return f.catchFault(use)
}

// catchFault calls use on metadata that nobody may have backed: that of a sparse
// copy. On tmpfs even reading a hole takes a page, and is SIGBUS if there is none.
func (f *Files) catchFault(use func(*Files) error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			_, fixed := heap.MetadataSize(f.Identity.Size)
			err = cmp.Or(checkLength(f.meta, f.metaSize()), f.hasHoles(f.Volume.NoRoom(f.meta, fixed)))
		default:
			err = corrupt(f.meta, fmt.Errorf("%w: reading it failed: %v", mpool.ErrCorrupt, cause))
		}
	}()
	return use(f)
}

// The reasons for which Remove leaves a sound segment.
var (
	ErrInUse      = errors.New("it has a living peer")
	ErrPersistent = errors.New("it is persistent")
)

// Remove deletes a segment that no living process has open. A persistent one
// goes only if asked. A dry run gives the same answer, and deletes nothing.
func Remove(dir, name string, persistent, dryRun bool) error {
	return visit(dir, name, os.O_RDWR, func(f *Files) error {
		var alone bool
		var err error
		if dryRun {
			var inUse bool
			inUse, err = sys.IsLocked(f.locks, presenceByte)
			alone = !inUse
		} else {
			alone, err = sys.SetLock(f.locks, presenceByte, sys.Exclusive)
		}
		switch {
		case err != nil:
			return err
		case !alone:
			return ErrInUse
		case !f.named():
			return fs.ErrNotExist
		case !persistent && !f.disposable():
			return ErrPersistent
		case !f.removable():
			return fmt.Errorf("%s is another user's: %w", f.metaPath(), fs.ErrPermission)
		case dryRun:
			return nil
		}
		return f.remove()
	})
}
