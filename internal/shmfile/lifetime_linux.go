package shmfile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/mcapool/mcapool/internal/format"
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

// findable reports whether a later process could open the segment: it is no memfd, and its name was not made up for one job.
func (f *Files) findable() bool {
	return f.stem != "" && (!f.Identity.MadeUpName || !jobName.MatchString(f.name))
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
