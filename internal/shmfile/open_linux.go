package shmfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/step"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// stallLimit is how long to wait for a process that has a segment to itself and
// gets no further.
const stallLimit = 5 * time.Second

var (
	errAgain    = errors.New("another process is creating or removing the segment")
	errAbsent   = errors.New("no such segment")
	errMigrated = errors.New("the segment has new metadata")
)

// retry calls try until its error is not errAgain. Progress, which may be nil,
// returns something that changes while the awaited process is at work.
func retry(what string, progress func() int64, try func() error) error {
	var seen int64
	since := proc.Now()
	for pause := 50 * time.Microsecond; ; pause = min(2*pause, 10*time.Millisecond) {
		if err := try(); !errors.Is(err, errAgain) {
			return err
		}
		if progress != nil {
			if now := progress(); now > seen {
				seen, since = now, proc.Now()
			}
		}
		if proc.Now().Sub(since) > stallLimit {
			return fmt.Errorf("%w: another process has been %s for %v without progress: continue or kill it if it is stopped",
				mpool.ErrUnavailable, what, stallLimit)
		}
		proc.Sleep(pause/2 + rand.N(pause)) // rivals must not keep in step
	}
}

// Open joins the named segment, creating it if need be. The caller has called sys.ReserveStdio.
func Open(o Options) (*Files, error) {
	volume, err := sys.VolumeOf(o.Dir, o.Dir)
	if err != nil {
		return nil, badDir(err)
	}
	if err := checkPlacement(o, volume); err != nil {
		return nil, err
	}
	o.roundSizes(volume)
	path := stem(o.Dir, o.Name+nodeSuffix(volume))
	backed := func() (blocks int64) {
		for _, suffix := range [...]string{dataSuffix, nextSuffix} {
			var info syscall.Stat_t
			_ = syscall.Lstat(path+suffix, &info) // a file that is not there has no blocks
			blocks += info.Blocks
		}
		return blocks
	}
	var f *Files
	attempt := func(open func(*Files, Options) error) error {
		f = &Files{Volume: volume, name: o.Name, stem: path, ttl: o.TransitTTL, backlog: o.Backlog, placement: o.Placement}
		if err := open(f, o); err != nil {
			return errors.Join(err, f.Close())
		}
		return nil
	}
	err = retry("creating or removing "+path+metaSuffix, backed, func() error {
		err := attempt((*Files).attach)
		if errors.Is(err, errMigrated) {
			err = attempt((*Files).attach)
		}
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

func (o *Options) roundSizes(v sys.Volume) {
	grain := max(v.PageSize, format.UnitSize)
	o.Size, o.MaxSize = sys.RoundUp(o.Size, grain), sys.RoundUp(o.MaxSize, grain)
}

func badDir(err error) error {
	if sys.ResourceFailure(err) {
		return sys.Failed(err, "examining sm.dir")
	}
	return fmt.Errorf("%w: sm.dir: %w: name a directory that exists", mpool.ErrInvalid, err)
}

func (f *Files) attach(o Options) (err error) {
	if f.meta, err = openTrusted(f.metaPath(), o); err != nil {
		return err
	}
	head, alone, err := f.enter()
	stays := !alone
	if err == nil && alone {
		stays, err = f.stays(head)
	}
	switch {
	case err != nil:
		return err
	case !stays:
		return f.startAfresh(o)
	case !alone && head.Version != format.Version:
		return f.awaitOldPeers(head)
	case head.Phase != format.Ready:
		return errAgain
	}
	f.joined = true
	if err := f.checkOptions(o, head.Version); err != nil {
		return err
	}
	if f.data, err = openTrusted(f.dataPath(), o); errors.Is(err, errAbsent) {
		return corrupt(f.meta, fmt.Errorf("%w: its data file %s is missing", mpool.ErrCorrupt, f.dataPath()))
	} else if err != nil {
		return err
	}
	if err := cmp.Or(f.checkAccess(o), checkLength(f.data, f.Identity.Size)); err != nil {
		return err
	}
	if head.Version != format.Version {
		return cmp.Or(f.migrate(o), errMigrated)
	}
	if err := f.mapMeta(); err != nil {
		return err
	}
	if err := f.admitOthers(); err != nil {
		return err
	}
	return cmp.Or(f.tidyAfterResize(), f.fillHoles())
}

// enter takes the presence byte, exclusively if it can, and reads the header.
func (f *Files) enter() (head format.Head, alone bool, err error) {
	if f.locks, err = reopen(f.meta); err != nil {
		return head, false, err
	}
	if alone, err = f.lockAlone(); err != nil {
		return head, false, err
	}
	if !alone {
		if ok, err := sys.SetLock(f.locks, presenceByte, sys.Shared); !ok {
			return head, false, cmp.Or(err, errAgain)
		}
	}
	if !f.named() {
		return head, false, errAgain
	}
	head, err = f.readHead()
	f.present = err == nil
	return head, alone, err
}

// admitOthers gives a peer that is present the locks that it keeps until it leaves.
func (f *Files) admitOthers() error {
	if f.stem != "" {
		sys.SpareFromCleaners(f.meta)
		sys.SpareFromCleaners(f.data)
	}
	if err := awaitShared(f.data, dataByte, "removing ", nil); err != nil {
		return err
	}
	_, err := sys.SetLock(f.locks, presenceByte, sys.Shared)
	return err
}

// checkOptions accepts any size that the segment may have had.
func (f *Files) checkOptions(o Options, version int) error {
	id := f.Identity
	if o.Size != 0 && !o.AnySize && (o.Size < id.FirstSize || o.Size > id.Size) {
		remedy := "choose another sm.name"
		if o.Size > id.Size && o.Size <= id.Greatest() {
			remedy = "run " + f.ResizeCommand(o.Size) + " first"
		}
		return fmt.Errorf("%w: sm.size is %s, but segment %q exists with %s: leave the size out to take the segment's, or %s",
			mpool.ErrInvalid, quantity.Bytes(o.Size), o.Name, quantity.Bytes(id.Size), remedy)
	}
	if o.MaxSize != 0 && !o.AnyMaxSize && o.MaxSize != id.Greatest() && version == format.Version {
		return fmt.Errorf("%w: sm.max_size is %s, but segment %q was created with %s: leave it out to take the segment's, or choose another sm.name",
			mpool.ErrInvalid, quantity.Bytes(o.MaxSize), o.Name, quantity.Bytes(id.Greatest()))
	}
	if o.Persist && !f.Identity.Persist {
		return fmt.Errorf("%w: sm.persist is on, but segment %q was created without it: set it for the creator too", mpool.ErrInvalid, o.Name)
	}
	return nil
}

// startAfresh removes files whose peers all died, as the last of them would have
// done. If only their owner may, it makes a new segment in them instead.
func (f *Files) startAfresh(o Options) (err error) {
	if err := f.remove(); !errors.Is(err, fs.ErrPermission) {
		return cmp.Or(err, errAbsent)
	}
	if o.AttachOnly {
		return errAbsent
	}
	if f.data, err = openTrusted(f.dataPath(), o); errors.Is(err, errAbsent) {
		err = f.createData(o)
	}
	if err != nil {
		return err
	}
	if err := f.checkAccess(o); err != nil {
		return err
	}
	// The header's page stays, so that a kill leaves files that say what they are.
	step.Point()
	if err := cmp.Or(f.data.Truncate(0), f.meta.Truncate(int64(f.Volume.PageSize))); err != nil {
		return sys.Failed(err, "emptying an abandoned segment")
	}
	if err := f.editHead(func(meta []byte) { clear(meta[format.HeadSize:]) }); err != nil {
		return err
	}
	if err := f.writeHeader(o); err != nil {
		return err
	}
	return f.finishCreating(o)
}
