package segment

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/rawfile"
)

// create gives m its memory and completes its descriptor. An error leaves
// nothing behind.
func (m *mapping) create(o Options) error {
	if o.Backing == SystemV {
		return m.createSystemV(o)
	}
	return m.createFile(o)
}

// open checks and maps a segment, without writing to it.
func open(d Descriptor) (*mapping, error) {
	if d.backing == SystemV {
		return openSystemV(d)
	}
	return openFile(d)
}

func (m *mapping) removeName() error {
	if m.descriptor.backing == SystemV {
		return nil // it has been marked for removal since its creation
	}
	return rawfile.Unlink(m.descriptor.path, m.file)
}

// lostName reports whether m is known to have no file at its path any more.
func (m *mapping) lostName() bool {
	if m.descriptor.backing == SystemV {
		return false
	}
	named, err := rawfile.Named(m.descriptor.path, m.file)
	return !named && err == nil
}

// empty reports whether l is known to hold no segment.
func (l location) empty() bool {
	if l.path == "" {
		_, err := unix.SysvShmCtl(l.shmID, unix.IPC_STAT, new(unix.SysvShmDesc))
		return errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EIDRM)
	}
	_, err := os.Lstat(l.path)
	return rawfile.Gone(err)
}
