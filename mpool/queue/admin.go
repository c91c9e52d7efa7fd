package queue

import (
	"time"

	"github.com/mcapool/mcapool/internal/mq"
	"github.com/mcapool/mcapool/mpool"
)

// Stats describes a queue at about one moment.
type Stats struct {
	Name    string
	Options Options

	Waiting        int64         // messages that no receiver has
	WaitingBytes   int64         // the sizes of their buffers
	Oldest         time.Duration // since the oldest of them was sent
	Unacknowledged int64         // messages that receivers have

	Senders   int // living ones, with those of its topic
	Receivers int

	// Drops counts the messages that ended with no Ack: by DropOldest, MaxDeliveries or Purge.
	// A peer that is killed as it drops one may count it twice.
	Drops        int64
	Redeliveries int64
}

// List describes the queues of a shared pool, in the order of their names. It walks
// their messages, so call it to monitor, not for each one.
func List(p mpool.Mpool) ([]Stats, error) {
	h, _, err := enterHub(p, false)
	if err != nil {
		return nil, err
	}
	defer h.exit()
	usage, err := h.Usage()
	var all []Stats
	for _, q := range usage {
		all = append(all, Stats{
			Name:    q.Name,
			Options: Options{Depth: q.Depth, DropOldest: q.DropOldest, MaxDeliveries: q.MaxDeliveries, Topic: q.Topic, Transient: q.Transient},
			Waiting: q.Waiting.Buffers, WaitingBytes: q.Waiting.Bytes, Oldest: q.Oldest, Unacknowledged: q.Unacknowledged.Buffers,
			Senders: q.Senders, Receivers: q.Receivers, Drops: q.Drops, Redeliveries: q.Redeliveries,
		})
	}
	return all, err
}

// Unrouted counts the messages that were sent to any topic of the pool while it had no queue.
func Unrouted(p mpool.Mpool) (int64, error) {
	h, _, err := enterHub(p, false)
	if err != nil {
		return 0, err
	}
	defer h.exit()
	return h.CountUnrouted()
}

// Purge drops the messages that wait in a queue, and returns how many. Those that receivers
// have stay theirs. A missing queue is [fs.ErrNotExist].
func Purge(p mpool.Mpool, name string) (dropped int, err error) {
	err = withQueue(p, name, func(area *mq.Area, q *mq.Queue) (err error) {
		dropped, err = area.Purge(q)
		return err
	})
	return dropped, err
}

// Delete ends a queue and its messages. Its senders and receivers then answer [fs.ErrNotExist],
// as Delete does for a missing queue. Receivers keep their holds, and must free them and close.
func Delete(p mpool.Mpool, name string) error {
	return withQueue(p, name, func(area *mq.Area, q *mq.Queue) error {
		if !area.Delete(q) {
			return notFound(name)
		}
		return nil
	})
}

func withQueue(p mpool.Mpool, name string, use func(*mq.Area, *mq.Queue) error) error {
	if err := checkName("queue", name); err != nil {
		return err
	}
	h, area, err := enterHub(p, false)
	if err != nil {
		return err
	}
	defer h.exit()
	if area != nil {
		if q := area.Named(name); q != nil {
			return use(area, q)
		}
	}
	return notFound(name)
}
