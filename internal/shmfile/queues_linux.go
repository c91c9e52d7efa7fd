package shmfile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// The queues' area follows the rest of the metadata. The file has it only once a peer has opened a queue.

// queuesSize is the same for pages of 4 to 64 KiB, so that a copy opens on any of them.
func (f *Files) queuesSize() int {
	return sys.RoundUp(format.QueueAreaSize, max(f.Volume.PageSize, format.UnitSize))
}

// hasQueues reads the flag from the file, which need not be mapped.
func (f *Files) hasQueues() (bool, error) {
	var flag [8]byte
	if _, err := f.meta.ReadAt(flag[:], int64(format.QueuesFlagAt)); err != nil {
		return false, sys.Failed(err, "reading a segment's header")
	}
	if flag == [8]byte{} {
		return false, nil
	}
	return true, checkLength(f.meta, f.metaSize()+f.queuesSize())
}

// MapQueues implements peer.Segment.
func (f *Files) MapQueues() (*format.QueueArea, error) {
	has, err := f.hasQueues()
	if err != nil {
		return nil, err
	}
	if !has {
		if err := f.meta.Truncate(int64(f.metaSize() + f.queuesSize())); err != nil {
			return nil, sys.Failed(err, "adding queues to a segment's metadata")
		}
	}
	if f.queues == nil {
		if f.queues, err = sys.MapShared(int(f.meta.Fd()), int64(f.metaSize()), f.queuesSize(), f.Volume.PageSize); err != nil {
			return nil, err
		}
	}
	return format.NewQueueArea(f.queues), f.CommitQueues(0, format.QueueAreaFixed)
}

// CommitQueues implements peer.Segment.
func (f *Files) CommitQueues(offset, size int) error {
	from := offset &^ (f.Volume.PageSize - 1)
	return f.back(f.Volume, f.meta, f.metaSize()+from, f.queues[from:sys.RoundUp(offset+size, f.Volume.PageSize)])
}

func (f *Files) fillQueues() error {
	area, err := f.MapQueues()
	if err != nil {
		return err
	}
	return area.CommitAll(f.CommitQueues)
}

// viewQueues calls use, under catchFault, with a read-only area or nil.
func (f *Files) viewQueues(use func(*format.QueueArea) error) error {
	has, err := f.hasQueues()
	if err != nil {
		return err
	}
	if !has {
		return f.catchFault(func() error { return use(nil) })
	}
	mem, err := sys.MapReadOnly(int(f.meta.Fd()), f.metaSize()+f.queuesSize())
	if err != nil {
		return err
	}
	return errors.Join(f.catchFault(func() error { return use(format.NewQueueArea(mem[f.metaSize():])) }), sys.Unmap(mem))
}

// outlastingQueues returns the queues that are worth keeping in a segment that has no peer.
func (f *Files) outlastingQueues(head format.Head) (queues []format.QueueUsage, err error) {
	if head.Phase != format.Ready || head.Version != format.Version {
		return nil, nil
	}
	err = f.viewQueues(func(area *format.QueueArea) error {
		queues = slices.DeleteFunc(area.Usage(func(int) bool { return false }), func(q format.QueueUsage) bool { return !q.Outlasts() })
		return nil
	})
	return queues, err
}

var jobName = regexp.MustCompile(`^u\d+-job[0-9a-f]{16}-`)

// findable reports whether a later process could open the segment: it is no memfd, and its name was not made up for one job.
func (f *Files) findable() bool {
	return f.stem != "" && (!f.Identity.MadeUpName || !jobName.MatchString(f.name))
}

// stays reports whether the files outlast their peers.
func (f *Files) stays(head format.Head) (bool, error) {
	if !disposable(head) || !f.findable() {
		return !disposable(head), nil
	}
	queues, err := f.outlastingQueues(head)
	return len(queues) > 0, err
}

// lostMessages is Finalize's report of the messages that end with a segment.
func lostMessages(queues []format.QueueUsage) (err error) {
	for _, q := range queues {
		if q.Waiting.Buffers > 0 {
			err = errors.Join(err, fmt.Errorf("%w: queue %q ends with the pool's last peer, and its waiting messages, %d in all, are lost: "+
				"receive or purge them first, or give the pool files and an sm.name by which it can be opened again", mpool.ErrLeak, q.Name, q.Waiting.Buffers))
		}
	}
	return err
}
