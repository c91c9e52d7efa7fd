package mixed

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/mpool/queue"
)

const (
	// Segment is the sm.name.
	Segment = "mixed"
	// Topic is what all but the first of Queues subscribe to.
	Topic = "events"
	// Seats is the most peers at a time. A new peer takes the seat of one that has ended.
	Seats = 8
	// SharedNames counts the names that all peers change. After them come those of the seats.
	SharedNames = 12

	quota    = 256 << 10
	maxSends = 1 << 18 // from one seat in one round
)

// Queues are named by their indexes. They are shallow, so that they fill.
var Queues = [...]queue.Options{{Depth: 8}, {Depth: 16, Topic: Topic}, {Depth: 6, Topic: Topic}, {Depth: 2, Topic: Topic, DropOldest: true}}

// A route is the index of a queue, or toTopic.
const toTopic = len(Queues)

// A Board is memory outside the pool that all the peers map, so that a record outlives its writer.
// Each field has one writer at a time, since Python has no atomic operations.
type Board struct {
	Calm atomic.Uint64 // not zero once the peers are to leave in good order
	Size atomic.Uint64 // that the peers are to give the pool
	_    [6]uint64
	Seat [Seats]Seat
	sent [Seats * maxSends]record // by the message's id
}

// A Seat is written by its peer.
type Seat struct {
	Acts  atomic.Uint64
	Sends atomic.Uint64
	Heard atomic.Uint64 // a bit for each seat that it has had a message from
	// The tags of the last Put to the seat's own name that began, and of the last that returned.
	PutBegun, PutDone atomic.Uint64
	_                 [3]uint64
}

type record struct {
	route, outcome byte
	delivery       [len(Queues)]byte
	_              [2]byte
}

// The outcomes of a Send that has returned.
const accepted, refused = 1, 2

// The stages of a delivery.
const received, acknowledging, acknowledged = 1, 2, 3

// MapBoard maps a file of the board's size.
func MapBoard(fd int) (*Board, []byte) {
	mem := must(unix.Mmap(fd, 0, int(unsafe.Sizeof(Board{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	return (*Board)(unsafe.Pointer(&mem[0])), mem
}

// Settle checks and forgets the messages of a round, and counts those that were sent. The queues
// are empty, and no peer is running.
func (b *Board) Settle() (sent int, err error) {
	for seat := range b.Seat {
		records := b.sent[seat*maxSends:][:b.Seat[seat].Sends.Swap(0)]
		for n, r := range records {
			for q, stage := range r.delivery {
				due := int(r.route) == q || int(r.route) == toTopic && Queues[q].Topic != ""
				if stage != 0 && (!due || r.outcome == refused) {
					return sent, fmt.Errorf("queue %d delivered message %d of seat %d, which it never took: %+v", q, n, seat, r)
				}
				if due && r.outcome == accepted && stage < acknowledging && !Queues[q].DropOldest {
					return sent, fmt.Errorf("queue %d lost message %d of seat %d: %+v", q, n, seat, r)
				}
			}
			if r.outcome == accepted {
				sent++
			}
		}
		clear(records)
	}
	return sent, nil
}

// A label describes a buffer: it has size bytes, and repeats the tag. The id is that of a message, or
// a name's number. A header repeats the label, as often as the tag says.
type label struct {
	tag      uint64
	size, id uint32
}

func (l label) header() []byte {
	le := binary.LittleEndian
	return bytes.Repeat(le.AppendUint32(le.AppendUint32(le.AppendUint64(nil, l.tag), l.size), l.id), int(l.tag%16+1))
}

func (l label) fill(mem []byte) {
	for n := copy(mem, l.header()[:8]); n < len(mem); {
		n += copy(mem[n:], mem[:n])
	}
}

// verify checks every byte of a buffer and its header.
func verify(mem, header []byte) label {
	le, n := binary.LittleEndian, min(len(mem), 8)
	l := label{le.Uint64(header), le.Uint32(header[8:]), le.Uint32(header[12:])}
	if !bytes.Equal(header, l.header()) || len(mem) != int(l.size) || !bytes.HasPrefix(header, mem[:n]) || !bytes.Equal(mem[n:], mem[:len(mem)-n]) {
		failf("a buffer of %d bytes, which begins %.32x, is not what its header %x says", len(mem), mem, header)
	}
	return l
}

// A peer fails by panicking.
func failf(format string, args ...any) { panic(fmt.Errorf(format, args...)) }

func must[T any](v T, err error) T {
	ok(err)
	return v
}

// ok reports whether err is nil, and fails unless it is that or one of the excuses.
func ok(err error, excuses ...error) bool {
	for _, excuse := range excuses {
		if errors.Is(err, excuse) {
			return false
		}
	}
	if err != nil {
		panic(err)
	}
	return true
}
