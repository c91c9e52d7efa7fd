package crash

import (
	"encoding/json"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

const (
	workers     = 3
	workerHands = 2 // goroutines in each
	maxHolds    = 24
)

// What a worker inherits.
const (
	outboxFD = 3 + iota
	inboxFD
	boardFD
	logFD // a ledger or a history, if it uses queues or names
)

// board is memory outside the pool in which the workers count what they do.
type board struct {
	calls                        [workers][workerHands]atomic.Int64
	imports, transfers, refusals atomic.Int64
}

func mapBoard(fd int) (*board, []byte) {
	mem := must(unix.Mmap(fd, 0, int(unsafe.Sizeof(board{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	return (*board)(unsafe.Pointer(&mem[0])), mem
}

// mailbox is a datagram socket pair that all peers have, so a parcel goes to any
// one of them, and whole or not at all.
type mailbox struct{ out, in int }

func (m mailbox) post(p parcel) bool {
	return granted(unix.Send(m.out, must(json.Marshal(p)), unix.MSG_DONTWAIT), syscall.EAGAIN)
}

func (m mailbox) fetch() (p parcel, found bool) {
	var text [256]byte
	n, _, err := unix.Recvfrom(m.in, text[:], unix.MSG_DONTWAIT)
	if found = granted(err, syscall.EAGAIN); found {
		ok(json.Unmarshal(text[:n], &p))
	}
	return p, found
}

type workerOrders struct {
	Options sm.Options
	Index   int
	Seed    uint64
}

// A worker never ends by itself, unless it finds something wrong.
var workerCommand = role("worker", func(orders workerOrders) {
	counts, _ := mapBoard(boardFD)
	for life := uint64(0); ; life++ {
		pool := must(sm.Open(orders.Options))
		var running sync.WaitGroup // a failure ends the process at once, before a kill can hide it
		for i := range workerHands {
			w := worker{peer{pool: pool}, rand.New(rand.NewPCG(orders.Seed, life*workerHands+uint64(i))), mailbox{outboxFD, inboxFD}, counts}
			running.Go(func() {
				for range w.random.IntN(1000) {
					w.act()
					counts.calls[orders.Index][i].Add(1)
				}
				w.verify()
			})
		}
		running.Wait()
		granted(pool.Finalize(), mpool.ErrLeak)
	}
})

type worker struct {
	peer
	random *rand.Rand
	mail   mailbox
	counts *board
}

// randomSize favours a few classes, so that peers meet in the same spans.
func randomSize(random *rand.Rand, maxBits int) int {
	if random.IntN(2) == 0 {
		return 64 << (3 * random.IntN(4))
	}
	return 8 + random.IntN(1<<random.IntN(maxBits+1))
}

func (w *worker) act() {
	size, action := randomSize(w.random, 21), w.random.IntN(100)
	switch {
	case action == 0:
		ok(mpool.Trim(w.pool))
	case len(w.holds) == 0 || len(w.holds) < maxHolds && action < 35:
		if w.keep(w.pool.Alloc(size, 64<<w.random.IntN(12)>>w.random.IntN(7))) == nil {
			w.counts.refusals.Add(1)
		}
	case len(w.holds) < maxHolds && action < 60:
		if sent, found := w.mail.fetch(); found && w.receive(sent) != nil {
			if sent.Transfer {
				w.counts.transfers.Add(1)
			} else {
				w.counts.imports.Add(1)
			}
		}
	default:
		w.use(w.holds[w.random.IntN(len(w.holds))], size)
	}
}

func (w *worker) use(h *hold, size int) {
	switch w.random.IntN(8) {
	case 0:
		w.realloc(h, size)
	case 1:
		w.mail.post(w.share(h))
	case 2:
		if sent, ok := w.transfer(h); ok && !w.mail.post(sent) {
			w.receive(sent)
		} else if ok {
			w.mail.post(sent) // only one of its receivers may get the block
		}
	default:
		w.free(h)
	}
}
