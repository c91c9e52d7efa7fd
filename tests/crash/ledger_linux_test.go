package crash

import (
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const maxQueues = 5

// A ledger is memory outside the pool in which the peers log what they do with each message.
// They note what they are about to do as well as what they have done, since they may die in between.
type ledger struct {
	used, senders atomic.Int64
	redeliveries  atomic.Int64
	doomed        [2 * killsPerAudit]atomic.Bool // by life: the process is dead, or about to be
	deleted       [maxQueues]atomic.Bool         // the queue may have been, with its messages
	entries       [1 << 19]entry
}

type entry struct {
	sender int64
	tag    uint64
	size   int
	copies [maxQueues]fate
}

// A fate is what has become of a message in one queue.
type fate struct {
	sending, ending  atomic.Int32 // each a progress
	holder, delivery atomic.Int32 // the holder is a life, negated once that begins to let go
}

// The progress of a Send or an Ack.
const (
	begun = 1 + iota
	done
	refused
)

// newLog returns a T that children can map too, and its file.
func newLog[T any]() (log *T, file *os.File) {
	file = os.NewFile(uintptr(must(unix.MemfdCreate("log", unix.MFD_CLOEXEC))), "log")
	ok(file.Truncate(int64(unsafe.Sizeof(*log))))
	return mapLog[T](int(file.Fd())), file
}

func mapLog[T any](fd int) (log *T) {
	return (*T)(must(unix.MmapPtr(fd, 0, nil, unsafe.Sizeof(*log), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)))
}

func unmapLog[T any](log *T) { ok(unix.MunmapPtr(unsafe.Pointer(log), unsafe.Sizeof(*log))) }

func (l *ledger) doom(life int32) { l.doomed[life].Store(true) }

func (l *ledger) written() []entry { return l.entries[:min(int(l.used.Load()), len(l.entries))] }

// reset needs every other peer to be dead.
func (l *ledger) reset() {
	clear(l.written())
	clear(l.doomed[:])
	l.used.Store(0)
}

// deliver checks that a message may go to a receiver now. Limit is the queue's MaxDeliveries.
func (l *ledger) deliver(id int64, q int, life int32, delivery, limit int) {
	f := &l.entries[id].copies[q]
	holder, previous := f.holder.Swap(life), f.delivery.Swap(int32(delivery))
	switch sending := f.sending.Load(); {
	case sending != begun && sending != done:
		failf("message %d is in queue %d, though no Send put it there", id, q)
	case holder > 0 && !l.doomed[holder].Load():
		failf("message %d of queue %d is with two living receivers, %d and %d", id, q, holder, life)
	case f.ending.Swap(0) == done:
		failf("message %d of queue %d was delivered after its Ack", id, q)
	case delivery <= int(previous) || limit != 0 && delivery > limit:
		failf("message %d of queue %d has delivery %d after %d, and the limit is %d", id, q, delivery, previous, limit)
	case delivery > 1:
		l.redeliveries.Add(1)
	}
}

// open counts a queue's messages that have not been acknowledged: those of which that is
// certain, those of them that no receiver is known to have had, and all of which it is possible.
func (l *ledger) open(q int) (certain, unheld, possible int64) {
	entries := l.written()
	for i := range entries {
		f := &entries[i].copies[q]
		sending, ending := f.sending.Load(), f.ending.Load()
		if sending == done && ending == 0 {
			if certain++; f.holder.Load() == 0 {
				unheld++
			}
		}
		if (sending == begun || sending == done) && ending != done {
			possible++
		}
	}
	return certain, unheld, possible
}
