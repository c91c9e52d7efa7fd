package plugin

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/plugin/internal/child"
	"github.com/mcapool/mcapool/mpool/plugin/internal/pluginv1"
)

// region is the host's record of a region. Calls about it go to the process that
// made it, never to a restarted one.
type region struct {
	process *child.Process
	id      uint64
	size    int
	offset  int64
	file    os.FileInfo
	inRAM   bool // its file is a memfd or on a tmpfs
}

func (r *region) unmap() error {
	_, err := child.Call(r.process, "Unmap", r.process.RPC.Unmap, &pluginv1.RegionRequest{Region: r.id})
	return unlessLost(r.process, err)
}

func (r *region) unpin() error {
	_, err := child.Call(r.process, "Unpin", r.process.RPC.Unpin, &pluginv1.RegionRequest{Region: r.id})
	return unlessLost(r.process, err)
}

// mapFile maps and backs r, and trusts nothing that the plugin said.
func (s *source) mapFile(r *region, f *os.File, align int) ([]byte, error) {
	volume, err := r.inspect(f, s.pageSize)
	if err == nil {
		r.inRAM = volume.InMemory()
		err = s.remember(r)
	}
	if err != nil {
		return nil, r.process.Errorf(mpool.ErrUnavailable, "returned a bad region: %w", corrupt{err})
	}
	var mem []byte
	if err = s.checkRAM(r); err == nil {
		mem, err = r.mapBacked(f, volume, align, s.placed)
	}
	if err != nil {
		s.forget(r)
		return nil, fmt.Errorf("%w (a region of plugin %s)", err, child.Printable(r.process.Path))
	}
	return mem, nil
}

// corrupt makes an error match mpool.ErrCorrupt without changing its text.
type corrupt struct{ error }

func (corrupt) Is(target error) bool { return target == mpool.ErrCorrupt }

func (r *region) inspect(f *os.File, pageSize int) (volume sys.Volume, err error) {
	if r.file, err = f.Stat(); err != nil {
		return volume, err
	}
	if !r.file.Mode().IsRegular() {
		return volume, fmt.Errorf("its descriptor is not a regular file or a memfd (mode %v)", r.file.Mode())
	}
	if flags, err := unix.FcntlInt(f.Fd(), unix.F_GETFL, 0); err != nil || flags&unix.O_ACCMODE != unix.O_RDWR {
		return volume, errors.New("its file is not open for both reading and writing")
	}
	name, err := os.Readlink(sys.ProcPath(f))
	if err != nil {
		return volume, err
	}
	where := child.Printable(filepath.Dir(name))
	if strings.HasPrefix(name, "/memfd:") {
		where, err = "a memfd", seal(f)
	} else if perm := r.file.Mode().Perm(); perm&0o022 != 0 {
		err = fmt.Errorf("others can truncate its file %q (mode %04o)", name, perm)
	}
	if err != nil {
		return volume, err
	}
	if volume, err = sys.VolumeOf(sys.ProcPath(f), where); err != nil {
		return volume, err
	}
	// The size counts only now that it is sealed.
	if r.file, err = f.Stat(); err != nil {
		return volume, err
	}
	switch {
	case volume.PageSize > pageSize:
		err = fmt.Errorf("its file has pages of %s, but the plugin's page size is %s", quantity.Bytes(volume.PageSize), quantity.Bytes(pageSize))
	case r.offset < 0 || r.offset%int64(volume.PageSize) != 0:
		err = fmt.Errorf("its offset, %d, is not the start of a page", r.offset)
	case r.file.Size()-r.offset < int64(r.size):
		err = fmt.Errorf("it is short: %s were asked for, and the file has %s from offset %d",
			quantity.Bytes(r.size), quantity.Bytes(max(r.file.Size()-r.offset, 0)), r.offset)
	}
	return volume, err
}

// seal makes sure that a memfd cannot shrink.
func seal(f *os.File) error {
	seals, err := unix.FcntlInt(f.Fd(), unix.F_GET_SEALS, 0)
	if err == nil && seals&unix.F_SEAL_SHRINK == 0 {
		_, err = unix.FcntlInt(f.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK)
	}
	if err != nil {
		return fmt.Errorf("its memfd cannot be sealed against shrinking (%w): create it with MFD_ALLOW_SEALING", err)
	}
	return nil
}

// checkRAM refuses r if the pool's regions would then exceed the machine. A memfd has
// no limit, so backing it would wake the OOM killer. The file's st_blocks is no
// help, since those blocks may lie outside the region.
func (s *source) checkRAM(r *region) error {
	var machine unix.Sysinfo_t
	if !r.inRAM || unix.Sysinfo(&machine) != nil {
		return nil
	}
	s.regionsMu.Lock()
	defer s.regionsMu.Unlock()
	held, all := 0, int(machine.Totalram+machine.Totalswap)*int(machine.Unit)
	for other := range s.regions {
		if other.inRAM && other != r {
			held += other.size
		}
	}
	if r.size > all-held {
		return fmt.Errorf("%w: the pool holds %s, and %s more would exceed the machine's %s of RAM and swap: free buffers, or ask for less",
			mpool.ErrNoMemory, quantity.Bytes(held), quantity.Bytes(r.size), quantity.Bytes(all))
	}
	return nil
}

func (r *region) mapBacked(f *os.File, volume sys.Volume, align int, placed bool) ([]byte, error) {
	// Checking first avoids filling the file system only to fail. The plugin may have
	// backed the region; if the blocks are another's, fallocate finds the shortage.
	backed := int(sys.BytesBacked(r.file))
	if room, known := volume.Room(f); known && r.size-backed > room {
		return nil, volume.NoRoom(f, r.size)
	}
	mem, err := sys.MapShared(int(f.Fd()), r.offset, r.size, align)
	if err != nil {
		return nil, err
	}
	err = volume.Back(f, int(r.offset), mem)
	// The pool's mbind moves only the pages that this process has touched.
	if err == nil && placed {
		if err = sys.Populate(mem, volume.PageSize); err != nil {
			err = sys.Failed(err, "touching %s for numa_nodes", quantity.Bytes(r.size))
		}
	}
	if err != nil {
		return nil, errors.Join(err, sys.Unmap(mem))
	}
	return mem, nil
}

// remember refuses a region that the pool has already, as a restarted plugin might offer.
func (s *source) remember(r *region) error {
	s.regionsMu.Lock()
	defer s.regionsMu.Unlock()
	for old := range s.regions {
		if os.SameFile(old.file, r.file) && r.offset < old.offset+int64(old.size) && old.offset < r.offset+int64(r.size) {
			return fmt.Errorf("it overlaps the %s at offset %d of its file, which are in use", quantity.Bytes(old.size), old.offset)
		}
	}
	s.regions[r] = struct{}{}
	return nil
}

func (s *source) forget(r *region) {
	s.regionsMu.Lock()
	defer s.regionsMu.Unlock()
	delete(s.regions, r)
}
