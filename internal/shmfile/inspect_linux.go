package shmfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/internal/sys/stdio"
	"github.com/mcapool/mcapool/mpool"
)

// List returns the sorted names of the segments in dir that are this node's.
func List(dir string) ([]string, error) {
	volume, statErr := sys.VolumeOf(dir, dir)
	entries, err := stdio.ReadDir(dir)
	if err := cmp.Or(err, statErr); err != nil {
		return nil, badDir(err)
	}
	var names []string
	node := nodeSuffix(volume)
	for _, entry := range entries {
		name, prefixed := strings.CutPrefix(entry.Name(), filePrefix)
		for _, suffix := range [...]string{metaSuffix, dataSuffix} {
			if name, ok := strings.CutSuffix(name, node+suffix); ok && prefixed && CheckName(name) == nil {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// Report describes a segment at about one moment.
type Report struct {
	format.Identity
	format.Usage
	Version       int         // of the format; 0 if the data file has lost its metadata
	Info          fs.FileInfo // of the metadata file, or else of the data file
	DataPath      string
	MetadataBytes int64
	Ready         bool         // or else it is being created or removed, or was when its process died
	InUse         bool         // a living process has it open
	Alive         map[int]bool // by slot
	Queues        []format.QueueUsage
	HasNames      bool         // or a list of them that is damaged
	Kept          bool         // by its queues or its names, once it has no peer
	Problems      []string     // only if they were asked for
	Space         format.Space // only from Survey

	// Counting the names takes long, so only Survey and a check do it. If their list is damaged, the count is zero.
	Names       format.NameUsage
	NamesDamage error
}

// Inspect reads a segment without joining it, and changes nothing. With check it
// also verifies the heap's invariants.
func Inspect(dir, name string, check bool) (Report, error) {
	if !check {
		return inspect(dir, name, nil)
	}
	return inspect(dir, name, func(f *Files, view format.View, report *Report) {
		report.Problems = append(f.dataProblems(), view.Problems()...)
		report.countNames(view)
	})
}

// Survey is [Inspect] with a map of the data in at most so many stretches, and perhaps a count of the names.
func Survey(dir, name string, stretches int, countNames bool) (Report, error) {
	return inspect(dir, name, func(_ *Files, view format.View, report *Report) {
		if report.Space = view.Space(stretches); countNames {
			report.countNames(view)
		}
	})
}

func (r *Report) countNames(view format.View) {
	if r.Names, r.NamesDamage = view.Names.Usage(); r.NamesDamage != nil {
		r.Names = format.NameUsage{}
	}
}

// inspect lets more add to the report of a segment that is ready. If there is more,
// the segment must have metadata of the current version.
func inspect(dir, name string, more func(*Files, format.View, *Report)) (report Report, err error) {
	err = visit(dir, name, func(f *Files) error {
		report = Report{DataPath: f.dataPath(), Alive: map[int]bool{}}
		if f.meta, report.Info, err = openPlain(f.metaPath(), os.O_RDONLY); errors.Is(err, errAbsent) {
			return f.inspectLoneData(&report, more != nil)
		} else if err != nil {
			return err
		}
		report.MetadataBytes = sys.BytesBacked(report.Info)
		head, err := f.readHead()
		if err != nil {
			return err
		}
		report.Identity, report.Version, report.Ready = head.Identity, head.Version, head.Phase == format.Ready
		// Until it is ready, the metadata may have holes that a full tmpfs cannot fill.
		if report.InUse, err = inUse(f.meta); err != nil || !report.Ready {
			return err
		}
		if head.Version != format.Version && more == nil {
			report.Usage, _, err = f.readVersion1()
			err = cmp.Or(err, f.findLiving(&report))
		} else {
			err = f.view(head, func(view format.View) error {
				if report.Usage = view.Usage(); more != nil {
					more(f, view, &report)
				}
				report.Identity = head.Now(f.mapped) // last, so that all that was counted lies within the size
				err := f.findLiving(&report)
				report.Queues = view.Queues.Usage(func(peer int) bool { return report.Alive[peer] })
				report.HasNames = hasNames(view.Names)
				report.Kept = f.findable() && (report.HasNames || slices.ContainsFunc(report.Queues, format.QueueUsage.Outlasts))
				return err
			})
		}
		return err
	})
	return report, err
}

func (f *Files) findLiving(report *Report) (err error) {
	for i, peer := range report.Peers {
		if report.Alive[peer.Slot], err = sys.IsLocked(f.meta, firstSlotByte+peer.Slot); err != nil {
			return err
		} else if !report.Alive[peer.Slot] {
			report.Peers[i].Waits = nil
		}
	}
	return nil
}

// inUse reports whether a peer is present, or a child is on its way to being one.
func inUse(meta *os.File) (bool, error) {
	// In this order, a child that joins in between is seen.
	if awaited, err := awaitsChild(meta); awaited || err != nil {
		return awaited, err
	}
	return sys.IsLocked(meta, presenceByte)
}

func (f *Files) inspectLoneData(report *Report, needsMeta bool) (err error) {
	if f.data, report.Info, err = openPlain(f.dataPath(), os.O_RDONLY); err != nil {
		return err
	}
	if _, err := os.Lstat(f.metaPath()); err == nil { // it has been created since
		return errAbsent
	}
	if needsMeta {
		return fmt.Errorf("%w: %s has lost its metadata, %s: remove it with mpoolctl gc once no process uses it",
			mpool.ErrCorrupt, f.dataPath(), f.metaPath())
	}
	report.Size, report.CommittedBytes = int(report.Info.Size()), sys.BytesBacked(report.Info)
	report.InUse, err = sys.IsLocked(f.data, dataByte)
	return err
}

func (f *Files) dataProblems() []string {
	info, err := os.Lstat(f.dataPath())
	if err == nil && info.Mode().IsRegular() && info.Size() >= int64(f.Identity.Size) {
		return nil
	}
	if head, err := f.readHead(); err == nil && head.Phase != format.Ready {
		return nil
	}
	return []string{fmt.Sprintf("the data file %s is missing, too short or not a regular file", f.dataPath())}
}

// Queues is [Inspect] that refuses a segment whose queues it cannot read.
func Queues(dir, name string) (Report, error) {
	report, err := inspect(dir, name, func(*Files, format.View, *Report) {})
	if err == nil && !report.Ready {
		err = notReady(name)
	}
	return report, err
}

// Names lists a segment's names that begin with prefix, without joining it.
func Names(dir, name, prefix string) (names []format.Named, err error) {
	err = visit(dir, name, func(f *Files) error {
		return f.viewReady(false, func(view format.View) (err error) {
			names, err = view.Names.List(prefix)
			return err
		})
	})
	return names, err
}
