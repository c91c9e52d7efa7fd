package sys

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/quantity"
)

// backChunk bounds one fallocate. On an older tmpfs a signal makes the call undo
// all its work, and the Go runtime sends many.
const backChunk = 4 << 20

// Back gives the file's range [offset, offset+len(mem)) pages, so that touching
// mem, which maps it, cannot raise SIGBUS. Neither ftruncate nor MAP_POPULATE
// promises that, and on a file system that copies on write, nothing does.
//
// A shortage, in the cgroup too, matches mpool.ErrNoMemory. A failure may leave a part
// backed, and takes no page that was there before.
func (v Volume) Back(f *os.File, offset int, mem []byte) error {
	if len(mem) > backChunk {
		if err := v.admit(f, offset, mem); err != nil {
			return err
		}
	}
	for chunk := range slices.Chunk(mem, max(backChunk, v.PageSize)) {
		// Others in the cgroup may be taking its room at the same time.
		if err := v.admit(f, offset, chunk); err != nil {
			return err
		}
		// On a hugetlbfs, fallocate ignores the policy that a fault obeys.
		var err error = unix.EOPNOTSUPP
		if !v.Huge || !v.Placed {
			err = fallocate(f, 0, offset, len(chunk))
		}
		if errors.Is(err, unix.EOPNOTSUPP) {
			err = Populate(chunk, v.PageSize)
		}
		if errors.Is(err, unix.EDQUOT) {
			return &NoRoomError{Dir: v.Dir, Size: len(mem), Quota: true}
		}
		if Shortage(err) {
			return v.NoRoom(f, len(mem))
		}
		if err != nil {
			return Failed(err, "fallocate of %s in %s", quantity.Bytes(len(mem)), v.Dir)
		}
		offset += len(chunk)
	}
	return nil
}

// Punch returns a range of a file's pages to the system. The error matches
// errors.ErrUnsupported if the file system cannot. Each process that maps the range
// must call libc.Invalidate before it uses the range again.
func Punch(f *os.File, offset, size int) error {
	if err := fallocate(f, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, size); err != nil {
		return Failed(err, "punching a hole of %s in %s", quantity.Bytes(size), f.Name())
	}
	return nil
}

func fallocate(f *os.File, mode uint32, offset, size int) error {
	return Uninterrupted(func() error { return unix.Fallocate(int(f.Fd()), mode, int64(offset), int64(size)) })
}
