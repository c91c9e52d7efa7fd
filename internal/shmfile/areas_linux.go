package shmfile

import (
	"errors"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/sys"
)

// The queues' area and then the names' follow the rest of the metadata. The file has room for them only once
// a peer has needed one. It then gets room for both, so that no peer's Truncate can undo another's.

// The sizes are the same for pages of 4 to 64 KiB, so that a copy opens on any of them.
func (f *Files) areaSize(size int) int {
	return sys.RoundUp(size, max(f.Volume.PageSize, format.UnitSize))
}

func (f *Files) namesAt() int { return f.metaSize() + f.areaSize(format.QueueAreaSize) }

func (f *Files) areasEnd() int {
	size, _ := format.NameAreaSize(f.Identity.Greatest())
	return f.namesAt() + f.areaSize(size)
}

// hasAreas reads the flags from the file, which need not be mapped.
func (f *Files) hasAreas() (queues, names bool, err error) {
	has := func(at int) bool {
		var flag [8]byte
		if _, readErr := f.meta.ReadAt(flag[:], int64(at)); readErr != nil {
			err = sys.Failed(readErr, "reading a segment's header")
		}
		return flag != [8]byte{}
	}
	if queues, names = has(format.QueuesFlagAt), has(format.NamesFlagAt); err == nil && (queues || names) {
		err = checkLength(f.meta, f.areasEnd())
	}
	return queues, names, err
}

// mapArea sets mem to the part [from, to) of the file, unless it is set, and backs its start.
func (f *Files) mapArea(mem *[]byte, from, to, fixed int) error {
	queues, names, err := f.hasAreas()
	if err != nil {
		return err
	}
	if !queues && !names {
		if err := sys.Truncate(f.meta, f.areasEnd(), "the metadata of queues and names"); err != nil {
			return err
		}
	}
	if *mem == nil {
		if *mem, err = sys.MapSparseFile(int(f.meta.Fd()), int64(from), to-from, f.Volume.PageSize); err != nil {
			return err
		}
	}
	return f.commitIn(*mem, from, 0, fixed)
}

// commitIn backs a part of mem, which maps the metadata file from start on.
func (f *Files) commitIn(mem []byte, start, offset, size int) error {
	from := offset &^ (f.Volume.PageSize - 1)
	return f.back(f.Volume, f.meta, start+from, mem[from:sys.RoundUp(offset+size, f.Volume.PageSize)])
}

// MapQueues implements peer.Segment.
func (f *Files) MapQueues() (*format.QueueArea, error) {
	if err := f.mapArea(&f.queues, f.metaSize(), f.namesAt(), format.QueueAreaFixed); err != nil {
		return nil, err
	}
	return format.NewQueueArea(f.queues), nil
}

// MapNames implements peer.Segment.
func (f *Files) MapNames() (*format.NameArea, error) {
	_, fixed := format.NameAreaSize(f.Identity.Greatest())
	if err := f.mapArea(&f.names, f.namesAt(), f.areasEnd(), fixed); err != nil {
		return nil, err
	}
	return format.NewNameArea(f.names, f.Identity.Greatest()), nil
}

// CommitQueues implements peer.Segment.
func (f *Files) CommitQueues(offset, size int) error {
	return f.commitIn(f.queues, f.metaSize(), offset, size)
}

// CommitNames implements peer.Segment.
func (f *Files) CommitNames(offset, size int) error {
	return f.commitIn(f.names, f.namesAt(), offset, size)
}

// viewAreas calls use, under catchFault, with read-only areas.
func (f *Files) viewAreas(use func(format.Areas) error) (err error) {
	var areas format.Areas
	queues, names, err := f.hasAreas()
	if err != nil {
		return err
	}
	if queues || names {
		mem, mapErr := sys.MapReadOnly(int(f.meta.Fd()), f.areasEnd())
		if mapErr != nil {
			return mapErr
		}
		defer func() { err = errors.Join(err, sys.Unmap(mem)) }()
		if queues {
			areas.Queues = format.NewQueueArea(mem[f.metaSize():])
		}
		if names {
			areas.Names = format.NewNameArea(mem[f.namesAt():], f.Identity.Greatest())
		}
	}
	return f.catchFault(func() error { return use(areas) })
}
