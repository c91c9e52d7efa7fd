package shmfile

import (
	"errors"
	"fmt"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// fillHoles backs all that the metadata says is backed, which in a sparse copy of
// a persistent segment it is not. A peer does this before it takes a slot, so a
// slot that is locked shows that it has been done.
func (f *Files) fillHoles() error {
	queues, names, err := f.hasAreas()
	if err != nil || !f.Identity.Persist && !queues && !names {
		return err
	}
	if done, err := sys.AnyLocked(f.locks, firstSlotByte, format.MaxPeers); done || err != nil {
		return err
	}
	view := format.NewView(f.mapped, f.Identity)
	err = f.fillMeta(view)
	if err == nil && queues {
		err = fill(f.MapQueues, f.CommitQueues)
	}
	if err == nil && names {
		err = fill(f.MapNames, f.CommitNames)
	}
	if err == nil {
		err = f.fillData(view)
	}
	if errors.Is(err, mpool.ErrNoMemory) {
		return f.explainHoles(err)
	}
	return err
}

func fill[A format.Area](mapArea func() (A, error), commit func(offset, size int) error) error {
	area, err := mapArea()
	if err != nil {
		return err
	}
	return area.CommitAll(commit)
}

func (f *Files) fillMeta(view format.View) error {
	// The view reads this part, and on tmpfs even reading a hole takes a page.
	if err := f.Identity.CommitFixed(f.CommitMeta); err != nil {
		return err
	}
	return view.CommitMeta(f.CommitMeta)
}

func (f *Files) fillData(view format.View) (err error) {
	backed, err := f.backedBytes()
	if err != nil || backed >= f.Identity.Size {
		return err
	}
	// Counting first keeps a refusal from leaving the file system full.
	volume, lacking := f.dataVolume(), -backed
	for _, size := range view.BackedData() {
		lacking += size
	}
	if f.lacks(volume, lacking) {
		return volume.NoRoom(f.data, lacking)
	}
	mem, err := f.MapData(volume.PageSize)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, sys.Unmap(mem)) }()
	for offset, size := range view.BackedData() {
		from := offset &^ (volume.PageSize - 1)
		if err := f.back(volume, f.data, from, mem[from:min(sys.RoundUp(offset+size, volume.PageSize), len(mem))]); err != nil {
			return err
		}
	}
	return nil
}

func (f *Files) explainHoles(shortage error) error {
	return fmt.Errorf("%w; the segment %s has holes, as a sparse copy does", shortage, f.metaPath())
}
