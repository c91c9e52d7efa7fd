package segment

import (
	"time"

	"github.com/mcapool/mcapool/internal/sys"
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
	return m.removeFile()
}

func sleepWhile(word uintptr, seen uint32, limit time.Duration) { sys.FutexWait(word, seen, limit) }
func wakeAll(word uintptr)                                      { sys.FutexWake(word) }
