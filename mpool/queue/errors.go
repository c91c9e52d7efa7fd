package queue

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/mcapool/mcapool/internal/mq"
	"github.com/mcapool/mcapool/mpool"
)

var (
	// ErrEmpty means that a queue has no message for now.
	ErrEmpty = errors.New("mpool: the queue is empty")
	// ErrFull means that a queue takes no more messages for now, or a receiver has as many
	// as it can. It matches [mpool.ErrNoMemory] too.
	ErrFull error = &kindError{"mpool: full", mpool.ErrNoMemory}

	errClosed = &kindError{"mpool: the sender or receiver is closed: open another", mpool.ErrClosed}
)

// A kindError is of a kind whose own text would mislead.
type kindError struct {
	text string
	kind error
}

func (e *kindError) Error() string { return e.text }
func (e *kindError) Unwrap() error { return e.kind }

func deleted(q *mq.Queue) error {
	why := "was deleted"
	if q.Transient {
		why = "has ended with its creator, or was deleted"
	}
	return fmt.Errorf("mpool: queue %q %s: close this end of it, and open another: %w", q.Settings.Name, why, fs.ErrNotExist)
}
