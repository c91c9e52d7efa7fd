package shmfile

import (
	"errors"
	"os"
	"time"

	"github.com/mcapool/mcapool/internal/rawfile"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// Reclaim removes from dir this user's abandoned pools and raw segments whose names
// were made up, such as a killed job's, which no later Open would find. What it cannot
// read or remove is left to mpoolctl gc, which says why.
func Reclaim(dir string) {
	rawfile.Reclaim(dir)
	names, _ := List(dir)
	for _, name := range names {
		_ = visit(dir, name, func(f *Files) (err error) {
			var info os.FileInfo
			if f.meta, info, err = openPlain(f.metaPath(), os.O_RDWR); err != nil || ownerOf(info) != os.Geteuid() {
				return err
			}
			if head, err := f.readHead(); err != nil || !head.MadeUpName {
				return err
			}
			return f.removeIfIdle(false, false)
		})
	}
}

// reclaimInterval keeps the refusals of a full file system from each reading its directory.
const reclaimInterval = 250 * time.Millisecond

// reclaim is Reclaim for a peer that lacks room. It reports whether to try again.
func (f *Files) reclaim() bool {
	if f.stem == "" || time.Since(time.Unix(0, f.reclaimed.Load())).Abs() < reclaimInterval {
		return false
	}
	Reclaim(f.Volume.Dir)
	f.reclaimed.Store(time.Now().UnixNano())
	return true // even if this found nothing, a rival may just have reclaimed it
}

// lacks reports whether v certainly cannot back size more bytes.
func (f *Files) lacks(v sys.Volume, size int) bool {
	short := func() bool {
		room, known := v.Room(f.meta)
		return known && room < size
	}
	return short() && (!f.reclaim() || short())
}

// back is v.Back that reclaims before it refuses.
func (f *Files) back(v sys.Volume, file *os.File, offset int, mem []byte) error {
	err := v.Back(file, offset, mem)
	if errors.Is(err, mpool.ErrNoMemory) && f.reclaim() {
		err = v.Back(file, offset, mem)
	}
	return err
}
