package segment

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/rawfile"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// createSystemV marks the segment for removal as soon as it is attached. Linux
// lets peers attach to such a segment, and frees it when the last has gone.
//
// A kill before the mark leaves a segment without pages. No order avoids that:
// shmget has no such flag, and marking a segment that nobody has attached ends it.
func (m *mapping) createSystemV(o Options) error {
	id, err := unix.SysvShmGet(unix.IPC_PRIVATE, m.Size(), unix.IPC_CREAT|int(o.Mode))
	if errors.Is(err, unix.EINVAL) {
		return fmt.Errorf("%w: a System V segment of %s is over sysctl kernel.shmmax: raise that, or use a file", mpool.ErrTooLarge, quantity.Bytes(m.Size()))
	} else if err != nil {
		return sys.Failed(err, "shmget of %s (see sysctl kernel.shmall and kernel.shmmni)", quantity.Bytes(m.Size()))
	}
	m.descriptor.shmID = id
	mem, err := attachSystemV(id)
	_, removeErr := unix.SysvShmCtl(id, unix.IPC_RMID, nil)
	if err != nil {
		return sys.Failed(err, "shmat of %s", quantity.Bytes(m.Size()))
	}
	if removeErr != nil {
		_ = sys.Unmap(mem) // the first error is the one to report
		return sys.Failed(removeErr, "marking %s for removal: use ipcrm", m.descriptor.place())
	}
	if m.mem, err = realign(mem, m.Align); err != nil {
		return err
	}
	m.format()
	return nil
}

// openSystemV allows for the kernel having given the id to any other program
// since. A System V segment's size cannot change, so another size is not damage.
func openSystemV(d Descriptor) (*mapping, error) {
	var stat unix.SysvShmDesc
	if _, err := unix.SysvShmCtl(d.shmID, unix.IPC_STAT, &stat); err != nil {
		return nil, cannotAttach(d, err)
	}
	if !d.expects(stat.Perm.Cuid) {
		return nil, d.stale(fmt.Sprintf("now belongs to user %d, not %d", stat.Perm.Cuid, d.owner))
	}
	if int(stat.Segsz) != d.size {
		return nil, d.stale("is now another segment")
	}
	mem, err := attachSystemV(d.shmID)
	if err != nil {
		return nil, cannotAttach(d, err)
	}
	m, head := &mapping{descriptor: d}, slices.Clone(mem[:rawfile.FixedSize])
	if len(mem) < d.size || rawfile.ID(head[rawfile.IDAt:]) != d.id && !bytes.HasPrefix(head, []byte(rawfile.Magic)) {
		err = d.stale("is now another segment")
	} else {
		m.Header, err = headerOf(d, head)
	}
	if err == nil {
		err = d.checkMode(fs.FileMode(stat.Perm.Mode))
	}
	if err != nil {
		_ = sys.Unmap(mem) // the first error is the one to report
		return nil, err
	}
	if m.mem, err = realign(mem, m.Align); err != nil {
		return nil, err
	}
	return m, nil
}

func cannotAttach(d Descriptor, err error) error {
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EIDRM) {
		return d.stale("does not exist")
	}
	return sys.Failed(err, "attaching %s, whose Mode must let this user read and write", d.place())
}

// attachSystemV returns all the pages of a segment.
func attachSystemV(id int) ([]byte, error) {
	mem, err := unix.SysvShmAttach(id, 0, 0)
	if err != nil {
		return nil, err
	}
	mem = unsafe.Slice(unsafe.SliceData(mem), sys.RoundUp(len(mem), sys.PageSize))
	sys.OmitFromCore(mem)
	return mem, nil
}

// realign moves a mapping to a multiple of align, or unmaps it and fails.
func realign(mem []byte, align int) ([]byte, error) {
	if align <= sys.PageSize {
		return mem, nil
	}
	place, err := sys.Map(-1, 0, len(mem), align, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err == nil {
		if err = sys.Replace(place, mem); err == nil {
			return place, nil
		}
		_ = sys.Unmap(place) // the first error is the one to report
	}
	_ = sys.Unmap(mem) // likewise
	return nil, err
}
