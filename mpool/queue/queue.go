// Package queue passes buffers between the peers of a shared pool, without a copy, and loses
// none when a process dies.
//
// A queue has a name, and any number of senders and receivers. Each message goes to one
// receiver, and is delivered again if that dies or closes before [Message.Ack]. A topic
// gives each message to all its queues.
//
// A message is a hold on its block. A received buffer may be read by others, or be
// delivered again: read it, and write results to a new one.
//
// All methods may be called from several goroutines. After Close or the pool's Finalize they
// return [mpool.ErrClosed], and after the queue's deletion [fs.ErrNotExist]. An error leaves the
// caller the holds that it had.
package queue

import (
	"cmp"
	"fmt"
	"io/fs"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/mq"
	"github.com/mcapool/mcapool/mpool"
)

const (
	// MaxHeader is the longest header, in bytes.
	MaxHeader = format.MaxHeader
	// MaxUnacknowledged is how many messages a receiver can have at once.
	MaxUnacknowledged = format.MaxLeases

	defaultDepth = 256
)

// Options describe a queue. The creator's are the queue's. A later caller leaves a field
// zero to take it, and another value is [mpool.ErrInvalid].
type Options struct {
	// Depth is how many messages may wait from each sender: 256 by default, and 65,536 at most.
	Depth int

	// DropOldest has a sender at its depth drop its oldest waiting message instead of
	// waiting. It needs a Depth.
	DropOldest bool

	// MaxDeliveries drops a message after so many deliveries with no Ack. 0 is no limit.
	// With 1 and no topic, a sender's only hold arrives as the only hold.
	MaxDeliveries int

	// Topic names a topic whose messages the queue also gets.
	Topic string

	// Transient ends the queue and its messages when its creator closes it or dies.
	Transient bool

	// AttachOnly makes a missing queue [fs.ErrNotExist]. It is the caller's own, not the queue's.
	AttachOnly bool
}

func checkName(kind, name string) error {
	if name == "" || len(name) > format.MaxName || !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return fmt.Errorf("%w: %s name %.300q: use 1 to %d bytes of printable UTF-8", mpool.ErrInvalid, kind, name, format.MaxName)
	}
	return nil
}

func (o Options) check(name string) error {
	switch err := checkName("queue", name); {
	case err != nil:
		return err
	case o.Depth < 0 || o.Depth > format.MaxDepth:
		return fmt.Errorf("%w: Depth of queue %q is %d: use 1 to %d, or 0 for %d", mpool.ErrInvalid, name, o.Depth, format.MaxDepth, defaultDepth)
	case o.MaxDeliveries < 0 || o.MaxDeliveries > format.MaxDeliveries:
		return fmt.Errorf("%w: MaxDeliveries of queue %q is %d: use 1 to %d, or 0 for no limit", mpool.ErrInvalid, name, o.MaxDeliveries, format.MaxDeliveries)
	case o.Topic != "":
		return checkName("topic", o.Topic)
	}
	return nil
}

// agree returns why o contradicts a queue that exists.
func (o Options) agree(q format.Settings) error {
	return cmp.Or(
		agree(q.Name, "Depth", o.Depth, q.Depth), agree(q.Name, "DropOldest", o.DropOldest, q.DropOldest),
		agree(q.Name, "MaxDeliveries", o.MaxDeliveries, q.MaxDeliveries), agree(q.Name, "Topic", o.Topic, q.Topic),
		agree(q.Name, "Transient", o.Transient, q.Transient))
}

func agree[T comparable](queue, option string, asked, has T) error {
	var zero T
	if asked == zero || asked == has {
		return nil
	}
	return fmt.Errorf("%w: %s is %#v, but queue %q exists with %#v: leave it out to take the queue's, or delete the queue",
		mpool.ErrInvalid, option, asked, queue, has)
}

// find attaches to a queue or creates it.
func (h *hub) find(name string, o Options) (q *mq.Queue, created bool, err error) {
	for q == nil && err == nil {
		switch q = h.Named(name); {
		case q != nil && o.Transient && !o.AttachOnly && h.Orphaned(q):
			h.Delete(q) // its successor cannot wait for recovery, whose peer may be stopped
			q = nil
			continue
		case q != nil:
			return q, false, o.agree(q.Settings)
		case o.AttachOnly:
			return nil, false, notFound(name)
		case o.DropOldest && o.Depth == 0:
			return nil, false, fmt.Errorf("%w: queue %q has DropOldest and no Depth: say how many messages to keep", mpool.ErrInvalid, name)
		}
		q, err = h.Create(format.Settings{
			Name: name, Topic: o.Topic, Depth: cmp.Or(o.Depth, defaultDepth), MaxDeliveries: o.MaxDeliveries, DropOldest: o.DropOldest, Transient: o.Transient,
		})
	}
	return q, true, err
}

func notFound(name string) error {
	return fmt.Errorf("mpool: the pool has no queue named %q: start its creator first: %w", name, fs.ErrNotExist)
}
