package shmfile

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// contents is what is worth keeping in a segment that has no peer.
type contents struct {
	queues []format.QueueUsage
	names  bool
}

func (c contents) any() bool { return len(c.queues) > 0 || c.names }

func (f *Files) contents(head format.Head) (c contents, err error) {
	if head.Phase != format.Ready || head.Version != format.Version {
		return c, nil
	}
	err = f.viewAreas(func(areas format.Areas) error {
		c.queues = slices.DeleteFunc(areas.Queues.Usage(func(int) bool { return false }), func(q format.QueueUsage) bool { return !q.Outlasts() })
		c.names = hasNames(areas.Names)
		return nil
	})
	return c, err
}

func hasNames(area *format.NameArea) bool {
	stored, damage := area.Any()
	return stored || damage != nil // the names beyond the damage can still be read
}

var jobName = regexp.MustCompile(`^u\d+-job[0-9a-f]{16}-`)

// findable reports whether a later process could open the segment: it is no memfd, and its name is not one job's default.
func (f *Files) findable() bool {
	return f.stem != "" && (!f.Identity.DefaultName || !jobName.MatchString(f.name))
}

// stays reports whether the files outlast their peers.
func (f *Files) stays(head format.Head) (bool, error) {
	if !disposable(head) || !f.findable() {
		return !disposable(head), nil
	}
	c, err := f.contents(head)
	return c.any(), err
}

// lost is Finalize's report of what ends with a segment.
func (c contents) lost() (err error) {
	const remedy = "or give the pool files and an sm.name by which it can be opened again"
	for _, q := range c.queues {
		if q.Waiting.Buffers > 0 {
			err = errors.Join(err, fmt.Errorf("%w: queue %q ends with the pool's last peer, and its waiting messages, %d in all, are lost: receive or purge them first, %s",
				mpool.ErrLeak, q.Name, q.Waiting.Buffers, remedy))
		}
	}
	if c.names {
		err = errors.Join(err, fmt.Errorf("%w: the pool's names end with its last peer, and their buffers are lost: delete them first, %s", mpool.ErrLeak, remedy))
	}
	return err
}

// disposable reports whether the files should go once they have no peer, unless their contents keep them.
func disposable(head format.Head) bool { return !head.Persist || head.Phase != format.Ready }

// leave unlocks before it tries for the exclusive lock, so that of several peers
// who leave at once, one at least gets it. Closing would not do: a child that is
// between fork and exec keeps the description open.
func (f *Files) leave() error {
	head, headErr := f.readHead()
	for _, at := range [...]int{pagesByte, presenceByte} {
		if _, err := sys.SetLock(f.locks, at, sys.Unlocked); err != nil {
			return err
		}
	}
	if headErr != nil || !disposable(head) {
		return headErr
	}
	alone, err := f.lockAlone()
	if alone {
		err = f.removeAsLast()
	}
	_, unlockErr := sys.SetLock(f.locks, presenceByte, sys.Unlocked)
	return errors.Join(err, unlockErr)
}

// removeAsLast removes whichever of the files still have their names.
func (f *Files) removeAsLast() error {
	// The files may have started afresh while this peer had no lock.
	head, err := f.readHead()
	if err != nil || !disposable(head) {
		return err
	}
	kept, err := f.contents(head)
	if err != nil || kept.any() && f.findable() && f.named() {
		return err
	}
	return errors.Join(kept.lost(), f.removeNames())
}

func (f *Files) removeNames() (err error) {
	if f.named() {
		err = f.remove()
	} else if f.stem != "" && f.data != nil && leadsTo(f.dataPath(), f.data) {
		err = unlink(f.dataPath())
	}
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	// Another user's files stay, but their room need not.
	if f.data != nil {
		_ = sys.Punch(f.data, 0, f.Identity.Greatest()) // or else it goes when they start afresh
	}
	return nil
}
