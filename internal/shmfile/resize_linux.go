package shmfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/step"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// growthFactor gives the default for sm.max_size.
const growthFactor = 16

// maxSizeFor returns the greatest size of a new segment. By default it has room to grow
// only where that costs nothing but address space, and the length of a sparse file.
func (f *Files) maxSizeFor(o Options, size int) (int, error) {
	if o.MaxSize != 0 && o.MaxSize < size {
		return 0, fmt.Errorf("%w: sm.max_size is %s, and less than the size of %s: raise it, or leave it out", mpool.ErrInvalid, quantity.Bytes(o.MaxSize), quantity.Bytes(size))
	}
	var files unix.Rlimit
	free := unix.Getrlimit(unix.RLIMIT_FSIZE, &files) == nil && files.Cur == unix.RLIM_INFINITY && !f.Volume.Huge && sys.MappingIsFree()
	if o.MaxSize != 0 || !free {
		return max(o.MaxSize, size), nil
	}
	return min(growthFactor*size, format.MaxRegion), nil
}

// now returns the identity with the size that the segment has now. The metadata is mapped.
func (f *Files) now() format.Identity { return f.Identity.Now(f.mapped) }

// Size implements peer.Segment.
func (f *Files) Size() int { return f.now().Size }

// Resize raises the segment's size. Data maps all that it can have.
func (f *Files) Resize(size int, data []byte) error {
	if size > f.Identity.Greatest() {
		return fmt.Errorf("%w: %s is more than the pool's sm.max_size of %s, which is fixed when it is created: ask for less, or create it again with more",
			mpool.ErrTooLarge, quantity.Bytes(size), quantity.Bytes(f.Identity.Greatest()))
	}
	size = sys.RoundUp(max(size, 0), max(f.Volume.PageSize, format.UnitSize))
	f.pagesMu.Lock()
	defer f.pagesMu.Unlock()
	if size == f.Size() {
		return nil
	}
	if err := f.excludePins(); err != nil {
		return err
	}
	err := f.grow(size, data)
	_, unlockErr := sys.SetLock(f.locks, pagesByte, sys.Unlocked)
	return errors.Join(err, unlockErr)
}

// excludePins takes the pages' byte exclusively. The caller holds f.pagesMu.
func (f *Files) excludePins() error {
	pinned := fmt.Errorf("%w: a peer of the pool has a registrar, whose pin and keys cannot grow: stop such peers, resize, and start them again", mpool.ErrUnavailable)
	if f.keepers > 0 {
		return pinned
	}
	return retry("trimming or resizing "+f.data.Name(), f.progress, func() error {
		if ok, err := sys.SetLock(f.locks, pagesByte, sys.Exclusive); ok || err != nil {
			return err
		}
		if kind, err := sys.OthersLock(f.locks, pagesByte, 1); kind == sys.Shared || err != nil {
			return cmp.Or(err, pinned)
		}
		return errAgain
	})
}

// progress rises while another peer's Resize backs pages.
func (f *Files) progress() int64 {
	backed, _ := f.backedBytes() // a failure counts as none
	return int64(backed)
}

func (f *Files) grow(size int, data []byte) error {
	old := f.now()
	grown := old
	if grown.Size = size; size < old.Size {
		return fmt.Errorf("%w: the pool has %s, and cannot shrink to %s: ask for more, or trim it to give its free pages back",
			mpool.ErrInvalid, quantity.Bytes(old.Size), quantity.Bytes(size))
	} else if size == old.Size {
		return nil
	}
	f.dropExcess(old.Size)
	needed := size - old.Size + grown.FixedMetadata(f.Volume.PageSize) - old.FixedMetadata(f.Volume.PageSize)
	err := f.prepareGrowth(old.Size, grown, needed, data)
	if err != nil {
		f.dropExcess(old.Size)
		return fmt.Errorf("the pool stays at %s: %w", quantity.Bytes(old.Size), err)
	}
	format.NewMeta(f.mapped, old).Grow(size, !old.OnDemand)
	return nil
}

func (f *Files) prepareGrowth(from int, to format.Identity, needed int, data []byte) error {
	if f.lacks(f.dataVolume(), needed) {
		return f.dataVolume().NoRoom(f.data, needed)
	}
	if checkLength(f.data, to.Size) != nil {
		step.Point()
		if err := sys.Truncate(f.data, to.Size, "the segment"); err != nil {
			return err
		}
	}
	if step.Point(); !to.OnDemand {
		if err := f.back(f.dataVolume(), f.data, from, data[from:to.Size]); err != nil {
			return err
		}
	}
	step.Point()
	return to.CommitFixed(f.CommitMeta)
}

// dropExcess gives back the pages past the segment's size, which a Resize that failed or was killed
// has left. The caller has the pages' byte exclusively. A memfd is sealed against shrinking.
func (f *Files) dropExcess(size int) {
	if excess := f.Identity.Greatest() - size; excess > 0 {
		_ = sys.Punch(f.data, size, excess) // or else they serve the next Resize
	}
}

// tidyAfterResize is dropExcess for a peer that joins.
func (f *Files) tidyAfterResize() error {
	if checkLength(f.data, f.Size()+1) != nil {
		return nil
	}
	if ok, err := sys.SetLock(f.locks, pagesByte, sys.Exclusive); !ok {
		return err
	}
	f.dropExcess(f.Size())
	_, err := sys.SetLock(f.locks, pagesByte, sys.Unlocked)
	return err
}

// ResizeCommand implements peer.Segment.
func (f *Files) ResizeCommand(size int) string {
	if f.stem == "" {
		return ""
	}
	args := []string{f.name, fmt.Sprintf("%dMiB", size>>20)}
	if size%(1<<20) != 0 {
		args[1] = fmt.Sprintf("%dKiB", size>>10)
	}
	var flags []string
	if f.Volume.Dir != DefaultDir {
		flags = []string{"--dir", f.Volume.Dir}
	}
	words := slices.Concat([]string{"mpoolctl", "resize"}, args, flags)
	if strings.HasPrefix(f.name, "-") {
		words = slices.Concat(words[:2], flags, []string{"--"}, args)
	}
	for i, word := range words {
		if strings.Trim(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./") != "" {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
