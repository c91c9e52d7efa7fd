package shmfile

import (
	"errors"
	"os"
	"regexp"
	"time"

	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/rawfile"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// Reclaim removes from dir this user's abandoned pools and raw segments that have
// default names, such as a killed job's, which no later Open would find. What it cannot
// read or remove is left to mpoolctl gc, which says why.
func Reclaim(dir string) {
	rawfile.Reclaim(dir)
	if UnknownVolume(dir) { // other machines may have peers there whose locks do not show
		return
	}
	names, _ := List(dir)
	for _, name := range names {
		if !defaultName.MatchString(name) {
			continue
		}
		_ = visit(dir, name, func(f *Files) error {
			if info, err := os.Lstat(f.metaPath()); err == nil && sys.OwnerOf(info) != os.Geteuid() {
				return nil
			} else if info, err := os.Lstat(f.dataPath()); err == nil && sys.OwnerOf(info) != os.Geteuid() {
				return nil
			}
			return f.removeIfIdle(false, false)
		})
	}
}

// defaultName matches the default names of every release, and those of mpoolctl demo. It
// goes by the name, since a data file that has lost its metadata has nothing else.
var defaultName = regexp.MustCompile(`^(u\d+-(job[0-9a-f]{16}-)?(default|pool.+|exe[0-9a-f]{16}-.*)|demo-[a-z2-7]{12})$`)

// reclaimInterval keeps the refusals of a full file system from each reading its directory.
const reclaimInterval = 250 * time.Millisecond

// reclaim is Reclaim for a peer that lacks room. It reports whether to try again.
func (f *Files) reclaim() bool {
	if f.stem == "" || proc.Now().Sub(time.Unix(0, f.reclaimed.Load())).Abs() < reclaimInterval {
		return false
	}
	Reclaim(f.Volume.Dir)
	f.reclaimed.Store(proc.Now().UnixNano())
	return true // even if this found nothing, a rival may just have reclaimed it
}

// lacks reports whether v, or this process's cgroup, certainly cannot back size more bytes.
func (f *Files) lacks(v sys.Volume, size int) bool {
	return v.Lacks(f.meta, size) && (!f.reclaim() || v.Lacks(f.meta, size))
}

// back is v.Back that reclaims before it refuses.
func (f *Files) back(v sys.Volume, file *os.File, offset int, mem []byte) error {
	err := v.Back(file, offset, mem)
	if errors.Is(err, mpool.ErrNoMemory) && f.reclaim() {
		err = v.Back(file, offset, mem)
	}
	return err
}
