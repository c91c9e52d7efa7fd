package shmfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// visit calls use with a segment's paths, and closes what it opens. Use returns
// errAbsent if there is no such segment.
func visit(dir, name string, use func(*Files) error) (err error) {
	if err := cmp.Or(CheckName(name), sys.ReserveStdio()); err != nil {
		return err
	}
	f := &Files{name: name}
	if f.Volume, err = sys.VolumeOf(dir, dir); err != nil {
		return badDir(err)
	}
	f.stem = stem(dir, name+nodeSuffix(f.Volume))
	if err = use(f); errors.Is(err, errAbsent) {
		err = fmt.Errorf("%s has no segment named %q: mpoolctl ls lists them: %w", dir, name, fs.ErrNotExist)
	}
	return errors.Join(err, f.Close())
}

// openMeta opens the metadata. To write, it also keeps the files from starting afresh.
func (f *Files) openMeta(write bool) (head format.Head, err error) {
	access := os.O_RDONLY
	if write {
		access = os.O_RDWR
	}
	if f.meta, _, err = openPlain(f.metaPath(), access); errors.Is(err, errAbsent) {
		return head, f.inspectLoneData(new(Report), true)
	} else if err != nil {
		return head, err
	}
	var hadPeers bool
	if write {
		if hadPeers, err = inUse(f.meta); err != nil {
			return head, err
		}
		if f.locks, err = reopen(f.meta); err != nil {
			return head, err
		}
		if err := awaitShared(f.locks, presenceByte, "creating or removing ", nil); err != nil {
			return head, err
		}
	}
	head, err = f.readHead()
	f.present = hadPeers && err == nil // the last peer may leave meanwhile
	return head, err
}

// viewReady opens and views a segment, and refuses one that is not ready.
func (f *Files) viewReady(write bool, use func(format.View) error) error {
	head, err := f.openMeta(write)
	if err != nil {
		return err
	}
	if head.Phase != format.Ready {
		return notReady(f.name)
	}
	return f.view(head, use)
}

func notReady(name string) error {
	return fmt.Errorf("%w: segment %q is half created or removed: try again, or run mpoolctl gc if its process died", mpool.ErrUnavailable, name)
}

// view maps a segment that is ready for use, which may write if f has its locks open.
func (f *Files) view(head format.Head, use func(format.View) error) (err error) {
	switch {
	case head.Version != format.Version:
		return fmt.Errorf("%w: segment %q has format version %d, which only ls, peers, gc and rm read: stop its peers, and a program of this release migrates it at Open",
			mpool.ErrUnavailable, f.name, head.Version)
	case f.locks != nil:
		err = f.mapMeta()
	default:
		f.mapped, err = sys.MapReadOnly(int(f.meta.Fd()), f.metaSize())
	}
	if err != nil {
		return err
	}
	return f.viewAreas(func(areas format.Areas) error {
		view := format.NewView(f.mapped, head.Identity)
		view.Areas = areas
		return use(view)
	})
}

// catchFault calls use on metadata that nobody may have backed: that of a sparse
// copy. On tmpfs even reading a hole takes a page, and is SIGBUS if there is none.
func (f *Files) catchFault(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			fixed := f.Identity.FixedMetadata(f.Volume.PageSize)
			err = cmp.Or(checkLength(f.meta, f.metaSize()), f.explainHoles(f.Volume.NoRoom(f.meta, fixed)))
		default:
			err = corrupt(f.meta, fmt.Errorf("%w: reading it failed: %v", mpool.ErrCorrupt, cause))
		}
	}()
	return use()
}
