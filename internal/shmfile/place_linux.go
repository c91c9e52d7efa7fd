package shmfile

import (
	"fmt"

	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// checkPlacement refuses a file system whose pages would ignore the policy.
func checkPlacement(o Options, v sys.Volume) error {
	if o.Placement.IsSet() && !v.Huge && !v.InMemory() {
		return fmt.Errorf("%w: %v cannot place the page cache of sm.dir %s: choose a tmpfs or a hugetlbfs", mpool.ErrInvalid, o.Placement, v.Dir)
	}
	return nil
}

// dataVolume is the volume as the data sees it. The metadata is not placed.
func (f *Files) dataVolume() sys.Volume {
	v := f.Volume
	v.Placed, v.Nodes = f.placement.IsSet(), f.placement.Bound()
	return v
}

// place gives a new mapping of the data this peer's policy, if it has one.
func (f *Files) place(mem []byte) error {
	switch {
	case !f.placement.IsSet():
		return nil
	case !f.joined:
		return f.placement.Apply(mem)
	case f.Volume.Huge:
		return f.placeJoinedHuge(mem)
	}
	// On tmpfs the policy is the file's, and it is not for a later peer to change.
	same, err := f.placement.Governs(mem)
	if err == nil && !same {
		err = fmt.Errorf("%w: %v is not what %s was created with: give all peers the same, or the creator alone",
			mpool.ErrInvalid, f.placement, f.dataPath())
	}
	return err
}

// placeJoinedHuge looks at the pages, since a hugetlbfs file keeps no policy. It
// cannot if the file has holes: they are not to be found without filling them.
func (f *Files) placeJoinedHuge(mem []byte) error {
	if err := f.placement.Apply(mem); err != nil || f.placement.Bound() == nil {
		return err
	}
	mem = mem[:f.Identity.Size]
	if backed, err := f.backedBytes(); err != nil || backed < len(mem) {
		return err
	}
	return f.BackData(0, mem)
}
